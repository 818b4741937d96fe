"""The cache of a detector's boxes."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from psjax.models.detectors import cache
from psjax.models.detectors.cache import DetectionCache, frame_key, remove_entries


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/detections/entries.sqlite"


def frame(number):
    return np.full((2, 2, 3), number, np.uint8)


def detected_anew(numbers, detector="a", people=1):
    """The frames that were not in the cache. Each has boxes that show its number."""
    missed = []

    def find(image):
        missed.append(int(image[0, 0, 0]))
        return np.full((people, 5), image[0, 0, 0])

    for number in numbers:
        assert DetectionCache(detector).rows(frame(number), find).tolist() == [[number] * 5] * people
    return missed


def test_an_entry_belongs_to_its_frame_and_its_detector_until_it_is_removed():
    assert detected_anew([1, 2, 1]) == [1, 2]
    assert detected_anew([1], "b") == [1]
    assert detected_anew([3, 3], people=0) == [3]
    assert remove_entries([frame_key(frame(1))]) == 2
    assert detected_anew([1, 2]) == [1]


def test_the_cache_is_one_file_of_bounded_size_that_keeps_the_newest(file, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    (file.parent / ("ab" * 16) / "00").mkdir(parents=True)  # as an earlier release left it
    detected_anew(range(200), people=100)
    assert list(file.parent.iterdir()) == [file] and file.stat().st_size < 120_000
    assert detected_anew([*range(190, 200), 0], people=100) == [0]


def test_a_damaged_entry_or_file_is_made_again(file):
    detected_anew([1, 2])
    with sqlite3.connect(file) as connection:
        connection.execute("UPDATE entries SET content = zeroblob(28) WHERE rowid = 1")
    connection.close()
    assert detected_anew([1, 2, 1]) == [1]
    file.write_bytes(b"no database" * 100)
    assert detected_anew([1, 2, 1]) == [1, 2]


def test_a_cache_that_cannot_be_written_does_not_stop_detection(tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="PSJAX_CACHE"):
        assert detected_anew([1, 1]) == [1, 1]


def test_threads_fill_it_together():
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(detected_anew, [range(10)] * 6))
    assert detected_anew(range(10)) == []

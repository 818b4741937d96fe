"""What preparing holds in memory and leaves on disk."""

import resource
import sys
import tracemalloc

import numpy as np
import pytest

import input_pipeline.batches
from input_pipeline.batches.prepared import prepare_crops, prepare_scenes
from input_pipeline.common.errors import InputError
from input_pipeline.media.images import write_image
from input_pipeline.records import Crop, Scene


@pytest.fixture(autouse=True)
def sets(tmp_path, monkeypatch):
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/datasets"


@pytest.fixture
def frame(tmp_path, rng):
    write_image(tmp_path / "frame.jpg", rng.integers(256, size=(200, 300, 3), dtype=np.uint8))
    return Scene("frame", tmp_path / "frame.jpg")


def test_images_are_not_held_in_memory(frame, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)  # each thread holds a few
    prepare_scenes([frame])
    tracemalloc.start()
    try:
        prepare_scenes([frame] * 80)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50 * frame.path.stat().st_size


def test_records_keep_their_order_and_bytes(tmp_path, rng):
    crops = [Crop(str(i), tmp_path / f"{i}.jpg", 50 - i, i) for i in range(12)]
    for crop in crops:
        write_image(crop.path, rng.integers(256, size=(16, 8, 3), dtype=np.uint8))
    prepared = prepare_crops(crops)
    assert [image.encoded() for image in prepared.images] == [crop.path.read_bytes() for crop in crops]
    assert prepared.identities.tolist() == prepared.cameras.tolist() == list(range(12))


def test_a_prepared_set_opens_without_tfds(frame, monkeypatch):
    prepare_scenes([frame])
    monkeypatch.delattr(input_pipeline.batches, "builders")
    for name in ("tensorflow_datasets", "input_pipeline.batches.builders"):
        monkeypatch.setitem(sys.modules, name, None)
    assert prepare_scenes([frame])[0].image.encoded() == frame.path.read_bytes()


def test_no_room_for_the_records_is_a_sentence_and_leaves_nothing(frame, sets):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot be written .* set PSJAX_CACHE"):
            prepare_scenes([frame] * 60)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(sets.iterdir())


def test_a_bad_image_is_named_and_leaves_nothing(frame, sets, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"bad\.jpg"):
        prepare_scenes([frame, Scene("bad", tmp_path / "bad.jpg")])
    assert not any(sets.iterdir())


@pytest.mark.parametrize("pattern", ["labels.jsonl", "*.array_record-*"])
def test_a_set_that_lost_part_of_a_file_is_named(frame, sets, pattern):
    prepare_scenes([frame] * 2)
    (file,) = sets.rglob(pattern)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match="Delete the folder"):
        prepare_scenes([frame] * 2)

"""Tiling, merging and the cache, with a stand-in for the network's pass."""

import dataclasses
import json

import numpy as np
import pytest
import scipy.ndimage

from input_pipeline.common.errors import InputError
from psjax.models.detectors import tiling
from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.settings import DetectorSettings
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr

SETTINGS = DetectorSettings()


def rows(*values):
    return np.array(values, np.float32).reshape(-1, 5)


def frame_of(size, boxes):
    image = np.zeros((*size, 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


class WhiteBoxFinder:
    """Like DETR, it has 100 slots, misses what is under 14 pixels tall on its canvas, and takes a part for a person."""

    def __init__(self):
        self.passes = 0

    def __call__(self, image, canvas):
        self.passes += 1
        scale = tiling.scale_to_fill(image.shape[:2], canvas)
        blobs = scipy.ndimage.find_objects(scipy.ndimage.label(image[..., 0])[0])
        found = [(x.start, y.start, x.stop, y.stop, 0.95) for y, x in blobs if (y.stop - y.start) * scale >= 14][:100]
        return rows(*found), len(found) / 100


def assert_found(size, boxes, passes):
    finder = WhiteBoxFinder()
    people = tiling.find_people(frame_of(size, boxes), finder, SETTINGS)
    assert sorted(map(tuple, people[:, :4].tolist())) == sorted(boxes)
    assert finder.passes == passes


def test_duplicates_parts_and_surroundings_go_and_neighbours_stay():
    people = rows(
        (22, 50, 38, 80, 0.95),  # the legs of the next
        (20, 20, 40, 80, 0.99),
        (30, 20, 50, 80, 0.92),  # someone half behind them
        (0, 0, 42, 90, 0.5),  # the first with their surroundings
        (100, 20, 120, 80, 0.6),
        (103, 20, 123, 80, 0.55),  # the same again: IoU 17 / 23
        (102, 50, 118, 80, 0.4),  # the legs of someone doubtful
        (21, 21, 29, 45, 0.85),  # someone far behind the first
    )
    np.testing.assert_array_equal(tiling.distinct(people, SETTINGS), people[[1, 2, 7, 4]])


def test_tiles_give_the_small_people_that_they_show_whole_and_the_frame_gives_the_rest():
    large, unseen = (500, 100, 700, 500, 0.92), (800, 900, 810, 925, 0.6)
    frame = rows(large, (100, 100, 130, 125, 0.8), unseen)  # the second is two people in one box
    left = rows(
        (500, 100, 600, 500, 0.99),  # the large one, cut by the tile's edge
        (520, 110, 560, 150, 0.99),  # their head
        (100, 100, 112, 125, 0.97),
        (118, 100, 130, 125, 0.96),
        (0, 0, 10, 25, 0.95),  # at the frame's edge
        (450, 40, 460, 65, 0.7),  # in both tiles
        (595, 40, 600, 65, 0.99),  # cut here, and whole in the other
    )
    right = rows((51, 40, 61, 65, 0.8), (195, 40, 205, 65, 0.75))
    tiles = [(np.array([0, 0, 600, 600]), left), (np.array([400, 0, 1000, 600]), right)]
    expected = rows(*left[2:5], large, (451, 40, 461, 65, 0.8), (595, 40, 605, 65, 0.75), unseen)
    np.testing.assert_array_equal(tiling.merged(frame, tiles, (1000, 1000), 30, SETTINGS), expected)


def test_a_frame_is_not_tiled_for_mostly_large_people_or_nobody_and_a_small_frame_never():
    assert_found((1080, 1920), [(100, 100, 200, 400), (900, 500, 1000, 800), (50, 50, 62, 80)], passes=1)
    assert_found((1080, 1920), [], passes=1)
    assert_found((288, 360), [(x, y, x + 6, y + 14) for x in range(0, 360, 30) for y in range(0, 280, 40)], passes=1)


def test_one_tile_over_a_small_person_finds_their_smaller_neighbour():
    assert_found(
        (1080, 1920),
        [(950, 500, 962, 530), (990, 500, 996, 515), (800, 400, 812, 430), (300, 100, 500, 1000)],
        passes=2,
    )


def test_a_large_frame_is_tiled_though_its_first_pass_sees_nobody():
    assert_found((2160, 3840), [(3000, 1800, 3012, 1830)], passes=6)


def test_a_crowd_past_the_slots_is_found_once_each():
    crowd = [(x, y, x + 30, y + 70) for x in range(5, 1880, 80) for y in range(5, 1000, 90)]
    assert len(crowd) == 288
    assert_found((1080, 1920), crowd, passes=21)


def test_any_size_gets_one_of_few_canvases(rng):
    assert len({tiling.canvas_for(size, SETTINGS) for size in rng.integers(1, 3000, (2000, 2))}) <= 14
    sizes = {(288, 360): (352, 448), (1080, 1920): (768, 1344), (1920, 1080): (1344, 768), (1, 1): (352, 448)}
    assert {size: tiling.canvas_for(size, SETTINGS) for size in sizes} == sizes


def test_settings_come_back_from_json_and_bad_ones_are_refused():
    assert DetectorSettings(**json.loads(json.dumps(dataclasses.asdict(SETTINGS)))) == SETTINGS
    for field, value in (("canvases", ()), ("tile_share", 0.5)):
        with pytest.raises(InputError, match=field):
            DetectorSettings(**{field: value})


def stand_in_detector(weight=0.0, settings=SETTINGS, heads=8, dtype="float32"):
    finder = WhiteBoxFinder()
    detector = DetrDetector(Detr(ResNet(dtype=dtype), heads=heads), {"params": {"w": np.full(3, weight)}}, settings)
    detector._one_pass = lambda _, image, canvas: finder(image, canvas)
    return detector, finder


@pytest.fixture
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


FRAMES = [frame_of((60, 80), [(10, 10, 20, 40)]), frame_of((60, 80), []), frame_of((80, 60), [])]
FOUND = [[[10, 10, 20, 40]], [], []]


def boxes_and_passes(threshold=0.5, **options):
    detector, finder = stand_in_detector(**options)
    return [boxes.tolist() for boxes, _ in detector.find_all(FRAMES, threshold)], finder.passes


def test_no_frame_goes_through_the_same_detector_twice_at_any_threshold(cache_home):
    assert boxes_and_passes(threshold=0.99) == ([[], [], []], 3)
    assert boxes_and_passes() == (FOUND, 0)
    for other in ({"weight": 1.0}, {"settings": DetectorSettings(floor=0.2)}, {"heads": 4}, {"dtype": "bfloat16"}):
        assert boxes_and_passes(**other) == (FOUND, 3)


def test_frames_decoded_into_one_array_are_told_apart(cache_home):
    def frames():
        image = np.zeros((60, 80, 3), np.uint8)
        for left in range(8):
            image[:] = frame_of((60, 80), [(left, 10, 20, 40)])
            yield image

    assert [boxes[0, 0] for boxes, _ in stand_in_detector()[0].find_all(frames())] == list(range(8))

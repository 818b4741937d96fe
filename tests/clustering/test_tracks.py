"""The tracker, and clustering its tracks, on cases worked by hand."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from psjax.clustering import linkage_labels, pseudo_labels
from psjax.clustering.tracks import Tracker, standing_still
from psjax.recipes.labelling import steadiness
from tests.support.helpers import unit

LOOKS = np.eye(3, dtype=np.float32)


def at(*lefts):
    return np.array([[left, 0, left + 40, 100] for left in lefts], np.float32).reshape(-1, 4)


@pytest.mark.parametrize("rate", [3, 60])
def test_people_who_cross_keep_their_tracks_at_any_frame_rate(rate):
    tracker = Tracker()
    for step in range(4 * rate):
        order = [step % 2, 1 - step % 2]
        boxes = at(50 * step / rate, 200 - 50 * step / rate)
        assert tracker.follow(step / rate, boxes[order], LOOKS[order]).tolist() == order


def test_a_track_outlasts_brief_hiding_but_not_a_long_one_a_jump_another_look_or_a_cut():
    tracker, seen = Tracker(), []
    for seconds, left, look in [(0, 0, 0), (0.9, 5, 0), (2, 5, 0), (2.3, 100, 0), (2.6, 100, 1)]:
        seen += tracker.follow(seconds, at(left), LOOKS[[look]]).tolist()
        tracker.follow(seconds + 0.1, at(), LOOKS[:0])
    tracker.cut()
    assert seen + tracker.follow(2.9, at(100), LOOKS[[1]]).tolist() == [0, 0, 1, 2, 3, 4]


def test_two_alike_in_one_place_start_new_tracks_rather_than_swap():
    tracker = Tracker()
    tracker.follow(0, at(0, 10), LOOKS[[0, 0]])
    assert tracker.follow(0.3, at(4, 6), LOOKS[[0, 0]]).tolist() == [2, 3]


def test_only_what_fills_one_place_all_through_its_cameras_footage_stands_still():
    frames = np.repeat(np.arange(40), 2)
    boxes = np.concatenate([at(300 + frame % 2, 6 * frame) for frame in range(40)])
    cameras = np.repeat([0, 1], [30, 10])  # the second has too few frames to tell
    assert standing_still(frames, boxes, cameras).tolist() == [True, False] * 30 + [False] * 20
    assert not standing_still(frames, boxes, np.zeros(100, int)).any()  # someone who waited for a while
    assert standing_still(8 * frames, boxes, np.zeros(320, int)).tolist() == [True, False] * 40  # seldom detected


@pytest.mark.parametrize("seed", range(3))
def test_joining_gathers_someone_seen_very_often_and_never_two_of_one_frame(seed):
    rng, people = np.random.default_rng(seed), np.repeat([0, 1, 2], 60)
    looks = unit(np.array([[1, 0, 0], [0.95, 0.3, 0], [0, 0, 1]]))  # the first two dress alike
    poses = 0.2 * rng.normal(size=(6, 3))
    features = unit(looks[people] + 0.4 * poses[np.arange(180) % 6] + 0.003 * rng.normal(size=(180, 3)))
    # Tracks of two frames. Those of the first two people are always in the same ones.
    first = 2 * np.where(people == 2, np.arange(180), np.arange(180) % 60)
    seen = sparse.csr_array((np.ones(360), (np.arange(180).repeat(2), np.stack([first, first + 1], 1).ravel())))
    assert pseudo_labels(features, 6, 1, 0.5, 4, seen).max() > 8
    labels = linkage_labels(features, 0.5, 4, seen)
    assert len(set(labels[people == 2])) == 1 and not set(labels[people == 2]) & set(labels[people < 2])
    assert labels.min() == 0 and labels.max() < 5
    for a, b in itertools.combinations(range(180), 2):
        assert labels[a] != labels[b] or first[a] != first[b]


def test_steadiness_is_the_share_of_best_matches_in_other_cameras_that_two_views_have_in_common():
    angles = np.linspace(0, 3, 80)
    gallery, cameras = np.stack([np.cos(angles), np.sin(angles)], 1), np.arange(80) % 2
    upper, lower = gallery[[20, 20, 20]], gallery[[20, 28, 60]]  # 0, 4 and 20 of the other camera's places apart
    assert steadiness.shared_matches(upper, lower, np.zeros(3), gallery, cameras).tolist() == [100, 60, 0]
    shown = steadiness.showing(np.zeros((12, 4, 3), np.uint8), np.array([1, 1, 3, 11]), steadiness.UPPER)
    assert np.argwhere(shown[..., 0]).tolist() == [[row, column] for row in (8, 9, 10) for column in (1, 2)]

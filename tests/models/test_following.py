"""Following people with less work: who is searched for and embedded, and that nobody is lost."""

import numpy as np

from psjax.clustering.tracks import NO_LINK, clear_links
from psjax.models.detectors.interface import Detector
from psjax.models.following import Shot, follow
from psjax.models.two_step import TwoStepModel

SHIRTS = np.uint8([(255, 0, 0), (0, 255, 0)])


class ByShirt(Detector):
    is_cached = False
    fingerprint = description = restored = None

    def __init__(self):
        self.calls = 0

    def find(self, image, device):
        self.calls += 1
        columns = [np.flatnonzero((image[100] == shirt).all(1)) for shirt in SHIRTS]
        return np.float32([(own[0], 50, own[-1] + 1, 150, 0.9) for own in columns if len(own)]).reshape(-1, 5)


class MeanColour(TwoStepModel):
    embedding_size = 3
    crop_size = (4, 2)

    def embed(self, crops):
        return np.float32([crop[0, 0] / 255 for crop in crops]).reshape(-1, 3)


def frame(*lefts):
    image = np.zeros((200, 400, 3), np.uint8)
    for left, shirt in zip(lefts, SHIRTS, strict=False):
        image[50:150, left : left + 40] = shirt
    return image


def followed(shots):
    model = MeanColour(None, {}, {}, [], detector=ByShirt())
    return list(follow(model, shots)), model.detector.calls


def test_someone_who_stands_still_is_in_every_frame_but_seldom_searched_for():
    found, searches = followed(Shot(frame(30), number / 3) for number in range(90))
    assert all(each.boxes.tolist() == [[30, 50, 70, 150]] and each.tracks.tolist() == [0] for each in found)
    assert searches == sum(each.is_embedded.sum() for each in found) == 10


def test_walkers_are_embedded_once_a_second_and_keep_their_tracks_as_they_pass():
    found, _ = followed(Shot(frame(10 * number, 345 - 10 * number), number / 3) for number in range(34))
    assert all(each.tracks.tolist() == [0, 1] for each in found)
    assert all(each.embeddings.tolist() == [[1, 0, 0], [0, 1, 0]] for each in found)
    assert [number for number in range(14) if found[number].is_embedded.any()] == [0, 3, 6, 9, 12]


def test_a_track_spans_slow_frames_but_no_gap_recording_or_still():
    image = frame(30)
    shots = [Shot(image, 0), Shot(image, 2), Shot(image, 4), Shot(image, 60, is_after_gap=True)]
    shots += [Shot(frame(30, 200), 60.3, "next"), Shot(image), Shot(image)]
    found, _ = followed(shots)
    assert [each.tracks.tolist() for each in found] == [[0], [0], [0], [1], [0, 1], [0], [0]]
    assert [each.starts for each in found] == [True, False, False, False, True, True, True]


def test_given_boxes_are_clipped_and_need_no_detector():
    people = np.float32([[30, 50, 70, 250], [500, 0, 540, 90]]), np.float32([0.3, 1])
    (found, empty), searches = followed([Shot(frame(30), 0, people=people), Shot(frame(30), 1, people=([], []))])
    assert (found.boxes.tolist(), len(empty.boxes), searches) == ([[30, 50, 70, 200]], 0, 0)


def test_a_link_by_boxes_alone_needs_a_close_box_without_a_rival():
    def at(*lefts):
        return np.float32([(left, 0, left + 80, 100) for left in lefts])

    assert clear_links(at(0, 200, 220, 400), at(450, 210, 5)).tolist() == [NO_LINK, NO_LINK, 0]
    assert clear_links(at(0), at(5, 15)).tolist() == [NO_LINK, NO_LINK]

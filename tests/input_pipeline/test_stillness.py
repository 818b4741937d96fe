"""Frames in which nothing has moved."""

import cv2
import numpy as np
import pytest

from input_pipeline.media.stillness import Stillness


@pytest.fixture
def noisy(rng):
    return lambda image: (image + rng.normal(0, 3, image.shape)).round().astype(np.uint8)


def test_noise_is_no_change_but_a_frame_is_looked_at_every_three_seconds(noisy):
    stillness, scene = Stillness(), np.full((90, 120, 3), 100)
    assert [n for n in range(20) if not stillness.is_unchanged(noisy(scene), n / 2)] == [0, 6, 12, 18]


def test_someone_small_and_faint_is_a_change_wherever_they_appear(noisy, rng):
    for top, left in rng.integers((75, 115), size=(20, 2)):
        stillness, scene = Stillness(), np.full((90, 120, 3), 100)
        stillness.is_unchanged(noisy(scene), 0)
        scene[top : top + 16, left : left + 6, 2] += 20
        assert not stillness.is_unchanged(noisy(scene), 0.3)


def test_slow_changes_add_up_and_a_new_size_is_a_change():
    stillness = Stillness()
    assert [n for n in range(9) if not stillness.is_unchanged(np.full((9, 9, 3), 2 * n, np.uint8), n / 9)] == [0, 4, 8]
    assert not stillness.is_unchanged(np.full((9, 30, 3), 16, np.uint8), 1)


def with_clock(seconds):
    image = np.full((360, 640, 3), 100, np.uint8)
    return cv2.putText(image, f"2024-03-01 14:00:{int(seconds):02}", (10, 25), 0, 0.7, (255, 255, 255), 2)


def test_a_burnt_in_clock_is_no_change_but_someone_small_beside_it_is():
    stillness = Stillness()
    new = [n for n in range(180) if not stillness.is_unchanged(with_clock(n / 3), n / 3)]
    assert len(new) <= 20 + 3 + 5  # every three seconds, while it learns the clock, and for the tens
    for n in range(180, 240):
        image, left = with_clock(n / 3 % 60), 3 * n - 240
        image[10:26, left : left + 6] = 30
        assert not stillness.is_unchanged(image, n / 3)

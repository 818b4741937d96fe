"""Rendered scenes in which the first paper's premises hold.

Each training camera has a style and people of its own, and some of those people are blurred or dark. The test cameras
have an unseen style, share their people, and show everyone clearly.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from input_pipeline.common.parallel import progress
from input_pipeline.demo import figures
from input_pipeline.demo.cameras import STYLES, WIDTH, Camera
from input_pipeline.demo.coco_writing import MadeScene, write_coco

_PEOPLE_IN_A_SCENE = 4
_DEGRADED_SHARE = 0.35
_STRONGEST_BLUR = 5.0  # sigma, in pixels
_STRONGEST_DARKENING = 0.9
# BRISQUE is a model of natural images. It tells clear people from degraded ones only with texture and sharp cameras.
_TEXTURE = 16.0  # its deviation, in grey levels
_TRAINING_STYLE = dataclasses.replace(STYLES["street"], blur=(0.3, 0.7))


def write_degraded_scenes(root: Path, seed: int, cameras: int = 40, test_people: int = 320) -> None:
    """Writes four COCO files.

    `train.json` and `test.json` are the splits. `tuning.json` has a third style, for choosing settings. `fidelity.json`
    has new people and cameras of the training kind. Each annotation's `clarity` is 1, less the strength of its
    degradation.
    """
    train, test, tuning, fidelity = np.random.default_rng(seed).spawn(4)
    write_coco(root / "train.json", _sequences(cameras, train))
    write_coco(root / "test.json", _site("park", test_people, test))
    write_coco(root / "tuning.json", _site("dusk", test_people // 2, tuning))
    write_coco(root / "fidelity.json", _sequences(max(cameras // 8, 1), fidelity))


def _sequences(cameras: int, rng: np.random.Generator, people: int = 8, frames: int = 20) -> Iterator[MadeScene]:
    """Street cameras, each with its own people."""
    for number in progress(range(cameras), "Rendering"):
        camera = Camera(_TRAINING_STYLE, rng)
        looks = [(number * people + i + 1, figures.Look.random(rng)) for i in range(people)]
        for _ in range(frames):
            present = [looks[i] for i in rng.choice(people, _PEOPLE_IN_A_SCENE, replace=False)]
            yield _scene(camera, f"street{number}", present, _DEGRADED_SHARE, rng)


def _site(style: str, people: int, rng: np.random.Generator, cameras: int = 4) -> Iterator[MadeScene]:
    """Cameras that each see every person once, so that every match is across cameras."""
    looks = [(i + 1, figures.Look.random(rng)) for i in range(people)]
    for number in range(cameras):
        camera = Camera(STYLES[style], rng)
        for group in rng.permutation(people).reshape(-1, _PEOPLE_IN_A_SCENE):
            yield _scene(camera, f"{style}{number}", [looks[i] for i in group], 0, rng)


def _scene(
    camera: Camera,
    name: str,
    present: Sequence[tuple[int, figures.Look]],
    degraded_share: float,
    rng: np.random.Generator,
) -> MadeScene:
    """People side by side, each in a lane of their own."""
    image = camera.backdrop.copy()
    lane_width = WIDTH / len(present)
    boxes = []
    for lane, (_, look) in enumerate(present):
        x = (lane + rng.uniform(0.3, 0.7)) * lane_width
        nearness = rng.random()
        height = 70 + 44 * nearness
        ground = 124 + 58 * nearness
        figures.draw(image, look, figures.pose(x, ground, height, rng.uniform(0, 2 * np.pi)))
        boxes.append(
            [round(value) for value in (x - 0.2 * height, ground - 1.02 * height, 0.4 * height, 1.05 * height)]
        )
    image = camera.expose(_textured(image, rng), rng)
    people = []
    for (identity, _), box in zip(present, boxes, strict=True):
        strength = rng.uniform(0.4, 1) if rng.random() < degraded_share else 0.0
        if strength:
            image = _degraded(image, box, strength, blurred=rng.random() < 0.5)
        people.append({"bbox": box, "person_id": identity, "clarity": round(1 - strength, 3)})
    return MadeScene(image, name, people)


def _textured(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grain = cv2.GaussianBlur(rng.standard_normal(image.shape[:2], np.float32), (0, 0), 0.8)
    return (image + _TEXTURE * grain[..., None] / grain.std()).clip(0, 255).astype(np.uint8)


def _degraded(image: np.ndarray, box: Sequence[int], strength: float, blurred: bool) -> np.ndarray:
    """Blurs or darkens a soft-edged patch around the box x, y, width, height."""
    if blurred:
        worse = cv2.GaussianBlur(image, (0, 0), _STRONGEST_BLUR * strength)
    else:
        worse = cv2.convertScaleAbs(image, alpha=1 - _STRONGEST_DARKENING * strength)
    x, y, width, height = box
    patch = np.zeros(image.shape[:2], np.float32)
    cv2.rectangle(patch, (x - 4, y - 4), (x + width + 4, y + height + 4), 1, cv2.FILLED)
    share = cv2.GaussianBlur(patch, (0, 0), 3)
    return cv2.blendLinear(worse, image, share, 1 - share)

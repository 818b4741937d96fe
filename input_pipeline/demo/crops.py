"""Rendered crops in Market-1501's format."""

from pathlib import Path

import numpy as np

from input_pipeline.common.parallel import progress
from input_pipeline.demo import figures
from input_pipeline.demo.cameras import HEIGHT, STYLES, WIDTH, Camera
from input_pipeline.media.images import write_image

_CROP_HEIGHT, _CROP_WIDTH = 96, 48


def write_crops(root: Path, style: str, people: int, seed: int, cameras: int = 4, shots: int = 3) -> None:
    """`people` identities for training and half as many new ones for testing, each seen by every camera."""
    rng = np.random.default_rng(seed)
    views = [Camera(STYLES[style], rng) for _ in range(cameras)]
    for person in progress(range(1, people + people // 2 + 1), "Rendering"):
        look = figures.Look.random(rng)
        for number, camera in enumerate(views, 1):
            for shot in range(shots):
                folder = "bounding_box_train" if person <= people else "bounding_box_test" if shot else "query"
                write_image(root / folder / f"{person:04}_c{number}_{shot}.jpg", rendered_crop(look, camera, rng))


def rendered_crop(look: figures.Look, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    top, left = rng.integers((HEIGHT - _CROP_HEIGHT, WIDTH - _CROP_WIDTH))
    image = camera.backdrop[top : top + _CROP_HEIGHT, left : left + _CROP_WIDTH].copy()
    figures.draw(image, look, figures.pose(*rng.uniform((19, 86, 74, 0), (29, 96, 92, 2 * np.pi))))
    return camera.expose(image, rng)

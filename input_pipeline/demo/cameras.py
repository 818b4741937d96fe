"""Rendered cameras: a backdrop, posts that hide people, light, haze, blur and noise."""

import dataclasses

import cv2
import numpy as np

from input_pipeline.demo.figures import Colour, random_colour

HEIGHT, WIDTH = 192, 320


@dataclasses.dataclass(frozen=True)
class Style:
    """A family of cameras. Each pair is the range that a camera draws from."""

    scenery: str
    light: tuple[float, float]
    tint: tuple[float, float, float]
    tint_spread: float
    haze: tuple[float, float]
    blur: tuple[float, float]
    noise: float


STYLES = {
    "street": Style("buildings", (0.7, 1.15), (1, 1, 1), 0.08, (0, 0.15), (0.1, 1.3), 2),
    "park": Style("trees", (0.8, 1), (1.06, 1, 0.88), 0.04, (0.05, 0.2), (0.5, 1), 3),
    "dusk": Style("fence", (0.7, 0.95), (0.92, 0.97, 1.08), 0.04, (0.05, 0.2), (0.5, 1), 3),
    "fog": Style("fence", (0.75, 1), (0.7, 0.95, 1.15), 0.05, (0.5, 0.6), (0.8, 1.2), 3),
}


class Camera:
    """One viewpoint in a style."""

    def __init__(self, style: Style, rng: np.random.Generator) -> None:
        self.backdrop = _backdrop(style.scenery, rng)
        self.posts: list[tuple[int, int, Colour]] = [
            (left, left + int(rng.integers(6, 16)), random_colour(rng, (0, 0.3)))
            for left in rng.integers(WIDTH, size=rng.integers(3)).tolist()
        ]
        tint = np.array(style.tint) * (1 + style.tint_spread * rng.uniform(-1, 1, 3))
        haze = rng.uniform(*style.haze)
        levels = (np.arange(256)[:, None, None] * (1 - haze) + 170 * haze) * tint * rng.uniform(*style.light)
        self._levels = levels.clip(0, 255).astype(np.uint8)
        self._blur = rng.uniform(*style.blur)
        self._noise = rng.normal(0, style.noise, (2 * HEIGHT, WIDTH, 3)).round().astype(np.int16)

    def expose(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What the camera records of a clean image no larger than its frame."""
        image = cv2.GaussianBlur(cv2.LUT(image, self._levels), (0, 0), self._blur)
        noise = self._noise[rng.integers(HEIGHT) :][: image.shape[0], : image.shape[1]]
        return cv2.add(image, noise, dtype=cv2.CV_8U)


def _backdrop(scenery: str, rng: np.random.Generator) -> np.ndarray:
    image = np.full((HEIGHT, WIDTH, 3), random_colour(rng, (0, 0.4)), np.uint8)
    horizon = int(rng.integers(75, 105))
    image[horizon:] = random_colour(rng, (0, 0.35))
    for x, size in rng.integers((-20, 15), (WIDTH, 70), (12, 2)).tolist():
        colour, detail = random_colour(rng, (0, 0.6)), random_colour(rng, (0, 0.6))
        if scenery == "buildings":
            cv2.rectangle(image, (x, horizon - int(rng.integers(20, 100))), (x + size, horizon), colour, -1)
            cv2.rectangle(image, (x + 5, horizon - size // 2), (x + size // 2, horizon - 4), detail, -1)
        elif scenery == "trees":
            cv2.line(image, (x, horizon - size), (x, horizon + 4), detail, 4)
            cv2.circle(image, (x, horizon - size), size // 3 + 5, colour, -1, cv2.LINE_AA)
        else:
            cv2.line(image, (x, horizon + size), (x + size // 3, horizon - size), colour, 5, cv2.LINE_AA)
            cv2.line(image, (0, 2 * size), (WIDTH, 2 * size + 10), detail, 2, cv2.LINE_AA)
    for x, y, size in rng.integers((0, horizon + 8, 4), (WIDTH, HEIGHT, 26), (8, 3)).tolist():
        cv2.ellipse(image, (x, y), (size, size // 3), 0, 0, 360, random_colour(rng, (0, 0.6)), -1, cv2.LINE_AA)
    return image

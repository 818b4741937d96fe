"""Walking figures: their looks, their 22 JTA joints, and how they are drawn."""

import colorsys
import dataclasses
from typing import Any

import cv2
import numpy as np

Colour = tuple[int, ...]

_HEAD_TOP, _HEAD, _NECK = 0, 1, 2
_ARMS, _LEGS = ((4, 5, 6), (8, 9, 10)), ((16, 17, 18), (19, 20, 21))
_SKINS = ((240, 200, 170), (205, 160, 120), (150, 105, 70), (100, 68, 48))
_HAIRS = ((25, 20, 20), (90, 55, 25), (200, 170, 90), (170, 170, 170))
_SUBPIXEL_BITS = 3


def random_colour(rng: np.random.Generator, saturation: tuple[float, float] = (0.15, 1)) -> Colour:
    rgb = colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(0.3, 1))
    return tuple(int(255 * channel) for channel in rgb)


@dataclasses.dataclass(frozen=True)
class Look:
    """What makes a figure recognisable."""

    shirt: Colour
    trim: Colour
    pattern: str
    trousers: Colour
    shorts: bool
    skin: Colour
    hair: Colour
    build: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Look":
        return cls(
            shirt=random_colour(rng),
            trim=random_colour(rng),
            pattern=str(rng.choice(["plain", "band", "stripe", "sleeves"])),
            trousers=random_colour(rng),
            shorts=rng.random() < 0.25,
            skin=_SKINS[rng.integers(len(_SKINS))],
            hair=_HAIRS[rng.integers(len(_HAIRS))],
            build=rng.uniform(0.85, 1.2),
        )


def pose(x: float, ground: float, height: float, phase: float) -> np.ndarray:
    """The joints [22, 2] of a figure standing at (x, ground), at `phase` of its stride."""
    swing, joints = np.sin(phase), np.zeros((22, 2))
    joints[:3, 1] = 1, 0.93, 0.85
    joints[11:16, 1] = np.linspace(0.78, 0.52, 5)
    for side, arm, leg in zip((-1, 1), _ARMS, _LEGS, strict=True):
        joints[arm[0] - 1] = 0.04 * side, 0.82
        joints[list(arm)] = (0.1 * side, 0.8), (0.14 * side, 0.65), ((0.15 + 0.03 * swing) * side, 0.52)
        knee, ankle = (0.06 + 0.04 * swing) * side, (0.06 + 0.09 * swing) * side
        joints[list(leg)] = (0.05 * side, 0.5), (knee, 0.27), (ankle, 0.02)
    return joints * (height, -height) + (x, ground)


def draw(image: np.ndarray, look: Look, joints: np.ndarray) -> None:
    """Draws the figure in place."""
    height = joints[:, 1].max() - joints[_HEAD_TOP, 1]

    def limb(start: Any, end: Any, colour: Colour, width: float) -> None:
        a, b = ((np.asarray(point) * 2**_SUBPIXEL_BITS).astype(int).tolist() for point in (start, end))
        cv2.line(image, a, b, colour, max(round(width * height), 1), cv2.LINE_AA, _SUBPIXEL_BITS)

    for hip, knee, ankle in _LEGS:
        limb(joints[knee], joints[ankle], look.skin if look.shorts else look.trousers, 0.07 * look.build)
        limb(joints[hip], joints[knee], look.trousers, 0.095 * look.build)
        limb(joints[ankle], joints[ankle], (30, 30, 30), 0.08)
    for shoulder, elbow, wrist in _ARMS:
        limb(joints[elbow], joints[wrist], look.skin, 0.045)
        limb(joints[shoulder], joints[elbow], look.trim if look.pattern == "sleeves" else look.shirt, 0.07)
    chest, belly, waist = joints[11:14] + np.array([0, 0.04 * height])
    limb(chest, waist, look.shirt, 0.21 * look.build)
    if look.pattern == "band":
        across = np.array([0.07 * look.build * height, 0])
        limb(belly - across, belly + across, look.trim, 0.07)
    elif look.pattern == "stripe":
        limb(joints[11], joints[14], look.trim, 0.06)
    limb(joints[_HEAD], joints[_HEAD], look.hair, 0.15)
    limb((2 * joints[_HEAD] + joints[_NECK]) / 3, (2 * joints[_HEAD] + joints[_NECK]) / 3, look.skin, 0.11)

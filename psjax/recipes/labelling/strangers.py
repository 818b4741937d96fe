"""How well a model tells apart people whom it has never seen. They are rendered, so they need no labels."""

import functools
from typing import Any

import numpy as np

from input_pipeline.demo import figures
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.crops import rendered_crop
from psjax.clustering.corrections import Corrections, Moments, Part

_PEOPLE = 200


def stranger_score(model: Any) -> float:
    """The mAP, in percent, of the learned part of a re-ID model, from one rendered camera to another."""
    views = []
    for crops in _crops():
        raw = model.embed(crops)[:, : model.learned_size]
        views.append(Corrections({(0, 0): Moments.of(raw)}, [Part(model.learned_size)]).of(0, 0)(raw))
    cosines = views[0] @ views[1].T
    ranks = (cosines >= cosines.diagonal()[:, None]).sum(1)
    return float(100 * np.mean(1 / ranks))


@functools.cache
def _crops() -> list[list[np.ndarray]]:
    rng = np.random.default_rng(0)
    cameras = [Camera(STYLES["street"], rng) for _ in range(2)]
    looks = [figures.Look.random(rng) for _ in range(_PEOPLE)]
    return [[rendered_crop(look, camera, rng) for look in looks] for camera in cameras]

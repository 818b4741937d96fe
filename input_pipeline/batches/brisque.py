"""BRISQUE, the no-reference image quality score behind the fidelity targets: 0 is best and 100 worst."""

import functools
from pathlib import Path
from typing import Any

import cv2
import numpy as np

WORST = 100.0
_MIN_SIDE = 8  # the features need a 7x7 window
_MODEL = Path(__file__).parent / "brisque_model"


@functools.cache
def _scorer() -> Any:
    files = (str(_MODEL / f"brisque_{part}_live.yml") for part in ("model", "range"))
    return cv2.quality.QualityBRISQUE_create(*files)  # type: ignore[attr-defined]


def brisque(crop: np.ndarray) -> float:
    """The score of an RGB crop. A flat or tiny one, which OpenCV would call perfect, gets the worst."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    if min(grey.shape) < _MIN_SIDE or np.ptp(grey) <= 2:
        return WORST
    score = _scorer().compute(grey)[0]
    if not score > 0 and not np.isfinite(cv2.quality.QualityBRISQUE_computeFeatures(grey)).all():  # type: ignore[attr-defined]
        return WORST
    return float(np.clip(score, 0, WORST))

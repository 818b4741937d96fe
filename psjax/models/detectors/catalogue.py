"""Every detector, by its name in checkpoints."""

from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.interface import Detector

DETECTORS: dict[str, type[Detector]] = {DetrDetector.kind: DetrDetector}

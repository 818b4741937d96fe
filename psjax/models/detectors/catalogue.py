"""Every detector, by its name in checkpoints."""

from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.interface import Detector
from psjax.models.detectors.yolo import YoloDetector

DETECTORS: dict[str, type[Detector]] = {detector.kind: detector for detector in (DetrDetector, YoloDetector)}

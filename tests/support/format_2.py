"""Opening what commit ccf5177 stored. released/write_format_2.py says how the archive was made."""

import json
from pathlib import Path

import numpy as np

from input_pipeline.media.video import Video
from psjax.models.detectors import detr
from tests.support.sharing import unpack_released


def enter_format_2(tmp_path, monkeypatch):
    """The archive is the current folder, and the detector finds the videos' true boxes, as it did then."""
    monkeypatch.chdir(unpack_released("format_2", tmp_path / "released"))
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path / "cache"))
    answers = json.loads(Path("answers.json").read_text())
    known = {
        frame.image.tobytes(): np.float32(boxes)
        for video, own in answers["boxes"].items()
        for frame, boxes in zip(Video(Path(video)).sampled(1), own, strict=True)
    }
    monkeypatch.setattr(detr, "find_people", lambda image, *_: np.insert(known[image.tobytes()], 4, 0.95, 1))
    return answers

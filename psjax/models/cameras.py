"""One camera's correction from its footage, for a model that is used without an index."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from input_pipeline.media.video import FRAMES_PER_SECOND
from psjax.clustering.corrections import Corrections, Moments, track_weight
from psjax.models.centre import as_statistics, without_correction
from psjax.models.following import Shot, follow
from psjax.models.model import Measurement, Model, as_image


def measure(model: Model, images: Iterable[np.ndarray]) -> Measurement:
    """A model that finds people takes the images for a video's frames, and any other for crops."""
    shots = (
        Shot(as_image(image).copy(), number / FRAMES_PER_SECOND if model.finds_people else None)
        for number, image in enumerate(images)
    )
    return measure_shots(model, shots)


def measure_shots(model: Model, shots: Iterable[Shot]) -> Measurement:
    """The correction for the light in which most people were seen."""
    raw = dataclasses.replace(model, variables=without_correction(model.variables))
    boxes = defaultdict(list)
    totals: dict[tuple[int, int], np.ndarray] = {}
    lights = {}
    recording = 0
    for found in follow(raw, shots):
        recording += found.starts
        for track, box, embedding in zip(found.tracks.tolist(), found.boxes, found.embeddings, strict=True):
            key = recording, track
            boxes[key].append(box)
            totals[key] = totals.get(key, 0) + embedding
            lights[key] = found.light

    moments: dict[tuple[int, int], Moments] = defaultdict(Moments)
    people = 0
    for key, own in boxes.items():
        weight = track_weight(np.array(own))
        moments[0, lights[key]] += Moments.of(totals[key][None] / len(own), np.array([weight]))
        people += weight > 0
    if not people:
        return Measurement({}, 0)
    usual = max(moments, key=lambda group: moments[group].weight)
    return Measurement(as_statistics(Corrections(moments, model.parts).of(*usual)), people)

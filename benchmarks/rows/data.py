"""Scoring and the input pipeline, each beside the least work that its job can take."""

import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import scipy.io

from benchmarks.support.measuring import best_times, people_like_features
from input_pipeline.batches.prepared import prepare_scenes
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.common.parallel import ordered_map
from input_pipeline.media.images import write_image
from input_pipeline.records import Scene

_FRAMES, _QUERIES, _IDENTITIES, _PEOPLE, _DETECTIONS = 6112, 2057, 544, 4, 5  # as in PRW's test split


def scoring_row(folder: Path) -> str:
    rng, names = np.random.default_rng(0), [f"c{i % 6 + 1}s1_{i:06}" for i in range(_FRAMES)]
    identities = rng.integers(1, _IDENTITIES + 1, (_FRAMES, _PEOPLE))
    corners = np.arange(_DETECTIONS)[:, None] * np.array([200.0, 0])
    (folder / "annotations").mkdir()
    for name, people in zip(names, identities, strict=True):
        rows = np.column_stack([people, corners[:_PEOPLE], np.tile([60, 170], (_PEOPLE, 1))])
        scipy.io.savemat(folder / f"annotations/{name}.jpg.mat", {"box_new": rows})
    scipy.io.savemat(folder / "frame_test.mat", {"img_index_test": np.array(names, object)[:, None]})
    (folder / "query_info.txt").write_text(
        "".join(f"{identities[i, 0]} 0 0 60 170 {names[i]}\n" for i in range(_QUERIES))
    )
    gallery = people_like_features(_FRAMES * _DETECTIONS, 256)
    np.savez(
        folder / "predictions.npz",
        gallery_images=np.repeat([f"{name}.jpg" for name in names], _DETECTIONS),
        gallery_boxes=np.tile(np.hstack([corners, corners + np.array([60, 170])]), (_FRAMES, 1)),
        gallery_scores=rng.uniform(0.5, 1, len(gallery)),
        gallery_features=gallery,
        query_features=gallery[:_QUERIES],
    )
    command = [sys.executable, "-m", "psjax", "score", str(folder / "predictions.npz"), "--dataset", f"prw:{folder}"]
    ours, floor = best_times(
        [
            lambda: subprocess.run(command, check=True, capture_output=True).stdout,
            lambda: np.sort(gallery[:_QUERIES] @ gallery.T),
        ],
        3,
    )
    return f"Scoring a PRW-sized file: {ours:.2f} s; one product and sort: {floor:.2f} s; {ours / floor:.1f} times"


def pipeline_row(folder: Path, steps: int = 60, batch: int = 4) -> str:
    rng, scenes = np.random.default_rng(0), []
    for i in range(16):  # noise at several scales, which compresses about as a photograph does
        layers = (
            cv2.resize(rng.normal(0, 80 / n**0.4, (9 * n // 4, 4 * n, 3)), (1920, 1080)) for n in (4, 16, 64, 256)
        )
        write_image(folder / f"{i}.jpg", np.clip(128 + sum(layers), 0, 255).astype(np.uint8))
        scenes.append(Scene(str(i), folder / f"{i}.jpg"))
    batches = SceneBatches([prepare_scenes(scenes)], batch, SceneAugmentation(900, 1500, flip=0.5, halve=0.5), seed=0)
    encoded = [scene.path.read_bytes() for scene in scenes] * (steps * batch // len(scenes))

    def decode() -> None:
        deque(
            ordered_map(lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB), encoded),
            maxlen=0,
        )

    ours, floor = best_times([lambda: deque(batches(range(steps)), maxlen=0), decode], 3)
    rates = f"{len(encoded) / ours:.0f} images a second; bare decoding: {len(encoded) / floor:.0f}"
    return f"tf.data on 1080p JPEGs of {len(encoded[0]) // 1000} kB: {rates}; {floor / ours:.0%}"


def lines() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PSJAX_CACHE"] = folder
        yield scoring_row(Path(folder))
        yield pipeline_row(Path(folder))

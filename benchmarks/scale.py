"""Time and memory at the usual size and at ten times that: python -m benchmarks.scale

Each case runs in a process of its own. Its memory is what the work adds to that of its inputs.
"""

import json
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.support.measuring import best_times, hardware, peak_gigabytes, people_like_features, reset_peak
from input_pipeline.datasets import Dataset
from input_pipeline.media.images import write_image
from input_pipeline.records import Crop, CropSet
from psjax.evaluation.crops import score_crops
from psjax.networks.search.rpn import AnchorPredictions
from psjax.ops import boxes as box_ops
from psjax.ops.lookup_tables import update_table
from psjax.recipes.identity import table_loss
from psjax.recipes.search.targets import rpn_losses, sample_rois
from psjax.runtime.compiling import compiler_options

Work = Callable[[], Any]


def crowd(people: int, folder: Path) -> Work:
    """Matching and sampling anchors and RoIs in four 1080p frames: the part of a step that depends on the crowd."""
    corners, key = np.random.default_rng(0).uniform(0, 700, (4, 2000, 2)), jax.random.key(0)
    boxes = jnp.asarray(np.concatenate([corners, corners + np.array([50, 130])], -1))
    anchors = box_ops.anchors(53, 94, 16, (32, 64, 128, 256, 512), (0.5, 1, 2))
    logits, present = jnp.zeros((4, 53, 94, 15)), jnp.ones((4, 2000), bool)
    predictions = AnchorPredictions(anchors, logits, jnp.zeros((*logits.shape, 4)), logits == 0)
    batch = {"boxes": boxes[:, :people], "valid": present[:, :people], "ignored": ~present[:, :people]}
    targets = jax.jit(lambda p, b: (rpn_losses(p, b, key, 256), sample_rois(boxes, present, b, key, 128, 0.7, 0.1)))
    program = targets.lower(predictions, batch).compile(compiler_options())
    return lambda: program(predictions, batch)


def jta_sequence(frames: int, folder: Path) -> Work:
    """Reading the joints of 60 people."""
    for frame in range(1, frames + 1, 10):
        write_image(folder / f"frames/train/seq_0/{frame}.jpg", np.zeros((108, 192, 3), np.uint8))
    poses = ((frame, person, joint) for frame in range(1, frames + 1) for person in range(60) for joint in range(22))
    (folder / "annotations/train").mkdir(parents=True)
    with (folder / "annotations/train/seq_0.json").open("w") as file:
        for i, (frame, person, joint) in enumerate(poses):
            row = [frame, person, joint, person + joint / 7, 3.25 * joint, 1.234567, -0.345678, 21.456789, 0, 0]
            file.write(("," if i else "[") + json.dumps(row))
        file.write("]")
    return lambda: Dataset("jta", str(folder)).read("train")


def identities(count: int, folder: Path) -> Work:
    """Eq. 3 and 4 with their gradient, for 512 RoIs."""
    table, rows, mask = jnp.asarray(people_like_features(count, 256)), jnp.arange(512) // 8, jnp.ones(512, bool)

    def step(table: jax.Array, x: jax.Array) -> Any:
        return jax.grad(table_loss, has_aux=True)(x, table, rows, mask, 30.0), update_table(table, rows, x, mask, 2 / 3)

    program = jax.jit(step).lower(table, table[:512]).compile()
    return lambda: program(table, table[:512])


def gallery(count: int, folder: Path) -> Work:
    """Scoring 1,000 queries with 256 features."""
    crops = [Crop(f"{i}.jpg", folder, i // 30, i % 6) for i in range(count)]
    names, features = np.array([crop.name for crop in crops]), people_like_features(count, 256)
    queries = slice(0, 30_000, 30)
    predictions = {"gallery_images": names, "gallery_features": features}
    predictions |= {"query_images": names[queries], "query_features": features[queries]}
    return lambda: score_crops(predictions, CropSet(crops, crops[queries]))


_CASES = (
    ("People in a frame", crowd, 30),
    ("JTA frames", jta_sequence, 90),
    ("Identities", identities, 10_000),
    ("Gallery crops", gallery, 80_000),
)


def _measure(case: Callable[[int, Path], Work], size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        work = case(size, Path(folder))
        reset_peak()
        before = peak_gigabytes()
        (taken,) = best_times([work], 2)
    return f"{size:,}: {taken:.3f} s, {peak_gigabytes() - before:.2f} GB"


def main() -> None:
    print(hardware())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, case, size in _CASES:
            cells = [fresh.submit(_measure, case, size * factor).result() for factor in (1, 10)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

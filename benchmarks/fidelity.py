"""How well a run estimates fidelity: python -m benchmarks.fidelity data/demo/degraded_scenes/fidelity.json RUN...

It prints Pearson's r over the people that each run finds, and its mean and deviation over the runs.
"""

import argparse
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import psjax
from input_pipeline.batches.brisque import brisque
from input_pipeline.common.boxes import iou
from input_pipeline.media.images import cut_out, read_image
from psjax.recipes.search.losses import fidelity_target

_TEMPERATURE = 200.0
_LOWEST_SCORE = 0.05  # so that degraded people are found too


def correlations(file: Path, run: Path) -> dict[str, float]:
    """`clarity` is what the renderer did to each person, and `target` is exp(-BRISQUE / tau) of Eq. 1."""
    model, labels = psjax.load(run, "float32"), json.loads(file.read_text())
    rows = []
    for entry in labels["images"]:
        image = read_image(file.parent / entry["file_name"])
        found = model.detect(image, _LOWEST_SCORE)
        for person in labels["annotations"]:
            if person["image_id"] != entry["id"]:
                continue
            x, y, width, height = person["bbox"]
            box = np.array([x, y, x + width, y + height], np.float32)
            matches = np.flatnonzero(iou(found.boxes, box) >= 0.5)
            if len(matches):
                target = fidelity_target(jnp.asarray(brisque(cut_out(image, box))), _TEMPERATURE)
                rows.append((found.fidelity[matches[0]], found.scores[matches[0]], target, person["clarity"]))
    estimate, confidence, target, clarity = np.array(rows).T
    return {
        "share of people found": len(rows) / len(labels["annotations"]),
        "estimate with clarity": np.corrcoef(estimate, clarity)[0, 1],
        "estimate with target": np.corrcoef(estimate, target)[0, 1],
        "target with clarity": np.corrcoef(target, clarity)[0, 1],
        "confidence with clarity": np.corrcoef(confidence, clarity)[0, 1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    options = parser.parse_args()
    results = [correlations(options.file, run) for run in options.runs]
    for name in results[0]:
        values = [result[name] for result in results]
        spread = f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else ""
        print(f"{name}: {np.mean(values):.2f}{spread}")


if __name__ == "__main__":
    main()

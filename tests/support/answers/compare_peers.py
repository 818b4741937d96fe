"""Each system beside its imported checkpoint, at full size on any photograph. peers.py describes the checkouts.

python -m tests.support.answers.compare_peers FOLDER IMAGE [SYSTEM ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import psjax
from input_pipeline.media.images import cut_out, read_image
from psjax.models.importing import import_run
from tests.support.answers import peers
from tests.support.helpers import unit


def compared(name, folder, frame):
    theirs, _ = peers.seeded(name, folder)
    with tempfile.TemporaryDirectory() as scratch:
        torch.save({"model": theirs.state_dict()}, file := Path(scratch, "checkpoint.pth"))
        import_run(file, Path(scratch, "run"))
        ours = psjax.load(Path(scratch, "run"), "float32")
    boxes = np.array([[0.4, 0.3, 0.5, 0.8], [0.7, 0.4, 0.73, 0.55]]) * np.tile(frame.shape[1::-1], 2)
    if name in peers.REID:
        crops = [cut_out(frame, box) for box in boxes]
        cosines = (ours.embed(crops) * unit(peers.described(name, theirs, crops)["embeddings"])).sum(1)
        return f"least cosine {cosines.min():.7f}"
    threshold = theirs.roi_heads.score_thresh = 0.0  # seeded weights need not score anything above a half
    expected, found = peers.searched(theirs, frame, boxes[0].tolist()), ours.detect(frame, threshold)
    offsets = np.abs(expected["boxes"][:, None] - found.boxes).max(-1)
    nearest = offsets.argmin(1)
    cosines = [*(found.embeddings[nearest] * unit(expected["embeddings"])).sum(1)]
    cosines.append((ours.embed(frame, boxes[:1]) * unit(expected["query"])).sum())
    return (
        f"{len(found)} boxes against {len(nearest)}, {(offsets.min(1) < 0.5).sum()} within half a pixel, the worst "
        f"{offsets.min(1).max():.3f}; scores within {np.abs(found.scores[nearest] - expected['scores']).max():.0e}; "
        f"least cosine {min(cosines):.7f}"
    )


def main():
    folder, image, *names = sys.argv[1:]
    for name in names or (*peers.SEARCH, *peers.REID):
        print(f"{name}: {compared(name, Path(folder).resolve(), read_image(Path(image)))}", flush=True)


if __name__ == "__main__":
    main()

"""Run by a released psjax, in a folder of datasets: stores runs and an index, and what it answers for query.png."""

import json
import os
import shutil
import sys
from pathlib import Path

import cv2

import psjax
from psjax import checkpoints
from psjax.inference.indexing import build_index
from psjax.inference.searching import search
from psjax.main import main

BOX = [40, 20, 70, 90]

if __name__ == "__main__":
    release, out = map(Path, sys.argv[1:])
    assert Path(psjax.__file__).is_relative_to(release), psjax.__file__
    os.chdir(release / "world")
    for recipe in ("search", "adapt", "reid"):
        config = release / f"tests/configs/tiny_{recipe}.py"
        assert main([f"--config={config}", f"--workdir=runs/{recipe}", "--config.data.eval="]) == 0
    video, query, expected = "fog_scenes/videos/train/seq_0.mp4", out / "query.png", {"box": BOX}
    cv2.imwrite(query, cv2.VideoCapture(video).read()[1])
    for recipe in ("adapt", "reid"):
        run = shutil.copytree(f"runs/{recipe}", out / recipe)
        for step in checkpoints.steps(run)[:-1]:
            shutil.rmtree(run / f"checkpoints/{step}")
        expected[recipe] = psjax.load(run).embed(query, [BOX])[0].tolist()
    build_index(out / "adapt", [video], out / "index")
    hits = search(out / "index", query, BOX, top=3)
    assert len(hits) == 3
    expected["hits"] = [{name: vars(hit)[name] for name in ("source", "frame", "box", "detections")} for hit in hits]
    (out / "expected.json").write_text(json.dumps(expected))

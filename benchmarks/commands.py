"""Whole commands with `ready` on your own video: python -m benchmarks.commands VIDEO

It needs the `compare` extra. Each is run twice, from an empty cache: the first run also compiles.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.support.measuring import hardware, seconds
from input_pipeline.media.images import write_image
from input_pipeline.media.video import Video
from psjax.models.detectors.settings import DetectorSettings
from psjax.models.detectors.tiling import canvas_for, scale_to_fill


def _timed(*words: object) -> float:
    return seconds(lambda: subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    video = parser.parse_args().video
    _, frame = Video(video).at(0)
    height, width, _ = frame.shape
    scale = scale_to_fill((height, width), canvas_for((height, width), DetectorSettings()))
    print(hardware(), "| Command | First run | Second run |", "|---|---|---|", sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PSJAX_CACHE"] = str(cache := Path(scratch, "cache"))
        write_image(still := Path(scratch, "frame.jpg"), frame)
        index, box = Path(scratch, "index"), f"0,0,{width // 4},{height // 2}"
        commands = {
            "psjax index": ("-m", "psjax", "index", "ready", video, "--out", index),
            "psjax search by an image": ("-m", "psjax", "search", index, "--query", still, "--box", box),
            "psjax people": ("-m", "psjax", "people", index),
            "psjax detect": ("-m", "psjax", "detect", "ready", still),
            "The PyTorch script": (
                *("-m", "benchmarks.torch_side.index", video, Path(scratch, "torch.npz")),
                *(round(side * scale) for side in (width, height)),
            ),
        }
        for name, words in commands.items():
            times = []
            for _ in range(2):
                for made in [cache / "detections"] + [index] * (name == "psjax index"):
                    shutil.rmtree(made, ignore_errors=True)
                times.append(_timed(*words))
            print(f"| {name} | {times[0]:.1f} s | {times[1]:.1f} s |", flush=True)


if __name__ == "__main__":
    main()

"""Peak memory of preparing N frames and 10 N, each in a process of its own: python -m benchmarks.preparing 50"""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.support.measuring import peak_gigabytes
from input_pipeline.batches.prepared import prepare_scenes
from input_pipeline.media.images import write_image
from input_pipeline.records import Scene


def measure(count: int, size: tuple[int, int], people: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PSJAX_CACHE"] = folder
        frame = Path(folder, "noise.jpg")
        write_image(frame, np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))
        boxes = np.full((people, 4), (0.1, 0.1, 4.1, 4.1), np.float32)
        prepare_scenes([Scene(str(number), frame, boxes, np.arange(people)) for number in range(count)])
        return (
            f"{count:,} frames, {count * frame.stat().st_size / 1e9:.2f} GB, {count * people:,} boxes: "
            f"peak of the whole process {peak_gigabytes():.3f} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=int)
    parser.add_argument("--size", type=int, nargs=2, default=(1080, 1920), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--boxes", type=int, default=0, help="in each frame; too small for BRISQUE to take time")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for count in (options.frames, 10 * options.frames):
            print(pool.submit(measure, count, options.size, options.boxes).result())


if __name__ == "__main__":
    main()

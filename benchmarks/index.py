"""A query against a million detections, and indexing memory against a video's length.

python -m benchmarks.index [--run runs/demo]
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measuring import best_times, hardware, peak_gigabytes, seconds
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.scenes import write_sequence
from psjax.inference.index_store import IndexStore, create_index
from psjax.inference.indexing import build_index
from psjax.inference.searching import best_hits

_VIDEOS, _FRAMES, _PEOPLE, _SIZE, _FRAMES_IN_VIEW = 100, 1000, 10, 256, 50


def time_query(folder: Path) -> None:
    rng = np.random.default_rng(0)
    create_index(folder, _SIZE)
    boxes = np.arange(_PEOPLE)[:, None] * np.array([60, 0, 60, 0]) + np.array([0, 0, 50, 150])
    with IndexStore(folder) as store:
        for video in range(_VIDEOS):
            source = store.begin_source(Path(f"{video}.mp4"), "", 5).id
            people = rng.standard_normal((_FRAMES // _FRAMES_IN_VIEW, _PEOPLE, _SIZE), np.float32)
            seen = people.repeat(_FRAMES_IN_VIEW, 0) + 0.3 * rng.standard_normal((_FRAMES, _PEOPLE, _SIZE), np.float32)
            for frame, embeddings in enumerate(seen / np.linalg.norm(seen, axis=-1, keepdims=True)):
                store.append(source, 5 * frame, frame / 5, boxes, rng.uniform(0.6, 1, _PEOPLE), embeddings)
            store.commit()
        in_memory = np.array(store.arrays()[1])
    query = in_memory[123_456]

    def open_and_search() -> None:
        with IndexStore(folder) as fresh:
            assert len(best_hits(fresh, query, 10)) == 10

    with IndexStore(folder) as store:
        warm, cold, bare = best_times(
            [lambda: best_hits(store, query, 10), open_and_search, lambda: in_memory @ query], 7
        )
    print(f"{len(in_memory):,} detections; a bare product in memory: {bare * 1e3:.0f} ms")
    print(f"a query of an open index: {warm * 1e3:.0f} ms, {warm / bare:.2f} times that")
    print(f"with opening and mapping the index: {cold * 1e3:.0f} ms, {cold / bare:.2f} times that")


def _index(run: Path, video: Path, out: Path) -> tuple[float, float]:
    return seconds(lambda: build_index(run, [video], out, stride=1)), peak_gigabytes()


def measure_indexing(run: Path, folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number, frames in enumerate((5, 200, 2000)):  # the first only fills the compilation cache
        write_sequence(folder, number, [Camera(STYLES["park"], rng)], rng, frames=frames, size=(384, 640))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            taken, peak = fresh.submit(
                _index, run, folder / f"videos/train/seq_{number}.mp4", folder / f"index{number}"
            ).result()
        if number:
            print(f"indexing {frames:,} frames: {taken:.1f} s, peak {peak:.3f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, default=Path("runs/demo"), help="a search run to index with")
    run = parser.parse_args().run
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        time_query(Path(folder))
        measure_indexing(run, Path(folder))


if __name__ == "__main__":
    main()

"""Search and people on a million detections, a report against its hit's time, and indexing memory against length.

python -m benchmarks.index [--run runs/demo] [--only query|report|indexing]
"""

import argparse
import functools
import importlib
import io
import json
import multiprocessing
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.support.measuring import best_times, hardware, peak_gigabytes, seconds
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.scenes import write_sequence
from input_pipeline.media.video import Video
from psjax.index.catalogue import file_version
from psjax.index.store import IndexStore, create_index
from psjax.inference.indexing import build_index
from psjax.inference.page.server import PageServer
from psjax.inference.people import people
from psjax.inference.report import write_report
from psjax.inference.searching import Index, search
from psjax.matching.grouping import Person

_VIDEOS, _FRAMES, _PEOPLE, _SIZE, _FRAMES_IN_VIEW = 100, 1000, 10, 256, 10
_SIGHTINGS_EACH = 20
_RATE, _GROUP, _HOUR = 25, 50, 90_000  # frames: in a second, between key frames, and in an hour


def _write_crowd(folder: Path, videos: int) -> np.ndarray:
    """An index whose sightings of one person have a cosine of about 0.6. Returns each sighting's person."""
    rng, visits = np.random.default_rng(0), _FRAMES // _FRAMES_IN_VIEW
    folder.mkdir()
    create_index(folder, _SIZE)
    boxes = np.arange(_PEOPLE)[:, None] * np.array([60, 0, 60, 0]) + np.array([0, 0, 50, 150])
    looks, truth = rng.standard_normal((videos * visits * _PEOPLE // _SIGHTINGS_EACH, _SIZE), np.float32), []
    with IndexStore(folder) as store:
        for video in range(videos):
            source = store.begin_source(Path(f"{video}.mp4"), "", 5).id
            truth.append(np.stack([rng.choice(len(looks), _PEOPLE, replace=False) for _ in range(visits)]))
            seen = looks[truth[-1]] + 0.8 * rng.standard_normal((visits, _PEOPLE, _SIZE), np.float32)
            seen = seen.repeat(_FRAMES_IN_VIEW, 0) + 0.5 * rng.standard_normal((_FRAMES, _PEOPLE, _SIZE), np.float32)
            for frame, embeddings in enumerate(seen / np.linalg.norm(seen, axis=-1, keepdims=True)):
                store.append(source, 5 * frame, frame / 5, boxes, rng.uniform(0.6, 1, _PEOPLE), embeddings)
            store.set_tracks(source, np.arange(visits * _PEOPLE).reshape(visits, -1).repeat(_FRAMES_IN_VIEW, 0).ravel())
            store.finish(source)
            store.commit()
    return np.ravel(truth)


def _timed(work: Callable[[], Any]) -> str:
    start = time.process_time()
    return f"{seconds(work):.3f} s ({time.process_time() - start:.3f} s of CPU)"


def _time_crowd(folder: Path, videos: int) -> None:
    truth = _write_crowd(folder, videos)
    print(f"{videos * _FRAMES * _PEOPLE:,} detections in {len(truth):,} sightings of {truth.max() + 1:,} people")
    servers: list[PageServer] = []
    print("  opening the page:", _timed(lambda: servers.append(PageServer(folder))))
    threading.Thread(target=servers[0].run).start()
    body = json.dumps({"like": ["s1t0", "s2t0"], "unlike": ["s3t0", "s4t0"], "others": True, "top": 12}).encode()
    request = urllib.request.Request(f"{servers[0].address}api/search", body, {"Content-Type": "application/json"})
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        times = sorted(_timed(lambda: json.load(browser.open(request))["hits"][11]) for _ in range(9))
    finally:
        servers.pop().close()
    print(f"  a search there, over HTTP: {times[4]} as the median of 9, and {times[-1]} at worst")
    found: list[Person] = []
    print("  people, with opening the index:", _timed(lambda: found.extend(people(folder))))
    table = Index(folder).sightings
    groups = [truth[[table.with_id(each.id) for each in person.sightings]] for person in found]
    shared = sparse.coo_array(
        (np.ones(len(truth)), (np.arange(len(groups)).repeat(list(map(len, groups))), np.concatenate(groups)))
    ).tocsr()
    pure, whole = (shared.max(axis=axis).sum() / len(truth) for axis in (1, 0))
    print(f"  {len(found):,} found: {pure:.1%} pure, and {whole:.1%} of sightings in their person's largest group")


def time_query(folder: Path) -> None:
    for videos in (_VIDEOS // 10, _VIDEOS):
        _time_crowd(folder / f"crowd{videos}", videos)


def _write_hour(path: Path) -> None:
    """640x360 H.264: one encoded group of pictures, again and again."""
    av: Any = importlib.import_module("av")  # the other measurements run without it
    clip, pattern = io.BytesIO(), np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8)
    with av.open(clip, "w", "mp4") as file:
        stream = file.add_stream("libx264", _RATE, width=640, height=360)
        for frame in range(_GROUP):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(pattern.repeat(40, 0).repeat(40, 1), frame, 1))))
        file.mux(stream.encode())
    clip.seek(0)
    with av.open(clip, "r") as source, av.open(str(path), "w") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        group = [(bytes(p), p.pts, p.dts, p.duration, p.is_keyframe) for p in source.demux(video=0) if p.size]
        for first in range(0, _HOUR, _GROUP):
            for data, pts, dts, duration, is_key in group:
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, source.streams.video[0].time_base, is_key
                packet.pts, packet.dts, packet.duration = pts + first * duration, dts + first * duration, duration
                file.mux(packet)


def time_report(folder: Path) -> None:
    """The two hits lie equally far behind a key frame."""
    numbers = _GROUP // 2, _HOUR - _GROUP // 2
    for suffix in ("mp4", "ts"):
        path, index = folder / f"hour.{suffix}", folder / suffix
        _write_hour(path)
        index.mkdir()
        create_index(index, 2)
        with IndexStore(index) as store:
            video, source = Video(path), store.begin_source(path, file_version(path), 5).id
            for (number, at, _), embedding in zip(video.frames(numbers), np.eye(2), strict=True):
                store.append(source, number, at, np.array([[40, 40, 120, 240]]), np.ones(1), embedding[None])
                store.note_place(source, video.stretch, video.key_frame)
            store.finish(source)
            store.commit()
        hits = [search(index, embeddings=embedding, top=1) for embedding in np.eye(2)]
        reports = [functools.partial(write_report, folder / "r.html", index, None, None, hit) for hit in hits]
        start, end = best_times(reports, 7)
        assert 'class="scene"' in (folder / "r.html").read_text()
        print(f"a report from an hour of .{suffix}: {start * 1e3:.0f} ms at its start, {end * 1e3:.0f} ms at its end")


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
    parser.add_argument("--only", choices=("query", "report", "indexing"))
    options = parser.parse_args()
    parts: dict[str, Callable[[Path], None]] = {
        "query": time_query,
        "report": time_report,
        "indexing": functools.partial(measure_indexing, options.run),
    }
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()

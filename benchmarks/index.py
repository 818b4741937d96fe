"""A recorder's week in one index, a report against its hit's time, and indexing memory against length.

python -m benchmarks.index [--run fast] [--only week|report|indexing] [--files 30000]
"""

import argparse
import dataclasses
import functools
import importlib
import io
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.support.measuring import best_times, hardware, peak_gigabytes, seconds
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.scenes import write_sequence
from input_pipeline.media.video import Video
from psjax.index.adding.summarising import Appearance, with_appearances, without_embeddings
from psjax.index.catalogue import file_digest, file_version
from psjax.index.header import Header, require_header
from psjax.index.observations import ROW, Observations, compacted
from psjax.index.writer import IndexWriter, create_index
from psjax.inference.page.server import PageServer
from psjax.inference.report import write_report
from psjax.inference.searching import search

_CAMERAS, _DAYS = 16, 7
_FIRST_DAY = datetime(2024, 3, 1, tzinfo=UTC)
_VISITS, _SIDE_BY_SIDE, _FRAMES_IN_VIEW = 17, 2, 12  # in each file
_SIGHTINGS_EACH = 20  # person
_RATE, _GROUP, _HOUR = 25, 50, 90_000  # frames: in a second, between key frames, and in an hour


def _usual_file(length: float, size: int) -> Observations:
    """People walk by in pairs, from the file's first frame to its last."""
    rows = []
    for visit, start in enumerate(np.linspace(0, length - _FRAMES_IN_VIEW / 3, _VISITS)):
        for place in range(_SIDE_BY_SIDE):
            for step in range(_FRAMES_IN_VIEW):
                left, at = 200 * place + 4 * step, start + step / 3
                rows.append((_SIDE_BY_SIDE * visit + place, round(at * _RATE), at, 0.9, (left, 0, left + 50, 150)))
    appearances = {track: Appearance() for track in range(_VISITS * _SIDE_BY_SIDE)}
    for track, frame, *_ in rows:
        appearances[track].add(np.ones(size), 1, 0)
        appearances[track].offer_view(frame, np.ones(size), 0)
    return with_appearances(without_embeddings(np.array(rows, ROW), [], []), appearances)


def _write_week(index: Path, footage: Path, files: int) -> np.ndarray:
    """Adds stand-ins for videos, in which one person's sightings have a cosine of 0.6. Returns each one's person.

    Whoever is in view at a file's end is there at the next one's start.
    """
    rng, size = np.random.default_rng(0), require_header(index).embedding_size
    each = files // _CAMERAS
    length = _DAYS * 24 * 3600 // each
    usual = _usual_file(length, size)
    count = len(usual.sightings)
    looks = rng.standard_normal((files * count // _SIGHTINGS_EACH, size), np.float32)
    noise = 0.8 * rng.standard_normal((8191, size), np.float32)
    truth = rng.integers(len(looks), size=(_CAMERAS, each, count))
    truth[:, 1:, :_SIDE_BY_SIDE] = truth[:, :-1, -_SIDE_BY_SIDE:]
    with IndexWriter(index) as writer:
        writer.remove_sources(list(writer.catalogue.sources.values()))
        for camera, number in np.ndindex(_CAMERAS, each):
            start = _FIRST_DAY + timedelta(seconds=number * length)
            path = footage / f"cam{camera}/{start:%Y-%m-%d/%H.%M.%S}.mp4"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(path))
            means = compacted(looks[truth[camera, number]] + noise[rng.integers(len(noise), size=count)])
            clock = {"start": start.timestamp(), "origin": "path", "length": length - 1 / 3, "interval": 1 / 3}
            done = {"digest": file_digest(path), "is_begun": True, "complete": True, "next_frame": length * _RATE}
            source = writer.add_source(path, footage / f"cam{camera}", file_version(path), 0, **clock, **done)
            views = means.repeat(usual.sightings["views"])
            writer.put_observations(source, dataclasses.replace(usual, means=means, views=views))
        writer.commit()
        writer.sweep()
    return truth.ravel()


def _timed(work: Callable[[], Any]) -> tuple[float, float]:
    """Wall time and CPU time, with that of any command."""
    before = sum(os.times()[:4])
    return seconds(work), sum(os.times()[:4]) - before


def _text(times: tuple[float, float]) -> str:
    return f"{times[0]:.2f} s ({times[1]:.2f} s of CPU)"


def _command(*words: object) -> tuple[float, float]:
    command = [sys.executable, "-m", "psjax", *map(str, words)]
    return _timed(functools.partial(subprocess.run, command, check=True, capture_output=True))


def _time_page(index: Path, truth: np.ndarray) -> None:
    servers: list[PageServer] = []
    print("  opening the page:", _text(_timed(lambda: servers.append(PageServer(index)))))
    threading.Thread(target=servers[0].run).start()
    opened = servers[0].answers.index
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    times, found, there = [], 0, 0
    try:
        for sighting in np.random.default_rng(0).integers(len(truth), size=21).tolist():
            others = [opened.sightings.id_of((sighting + step) % len(truth)) for step in (1000, 2000)]
            asked = {"like": [opened.sightings.id_of(sighting)], "unlike": others, "top": 12}
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{servers[0].address}api/search", json.dumps(asked).encode(), headers)
            before = time.perf_counter(), time.process_time()
            hits = json.load(browser.open(request))["hits"]
            times.append((time.perf_counter() - before[0], time.process_time() - before[1]))
            found += sum(truth[opened.sightings.with_id(hit["id"])] == truth[sighting] for hit in hits)
            there += min(len(np.unique(opened.track_of_sighting[truth == truth[sighting]])) - 1, len(hits))
    finally:
        servers.pop().close()
    times.sort()
    print(f"  a search there, over HTTP: {_text(times[10])} as the median of 21, and {_text(times[-1])} at worst")
    print(f"  right hits: {found} of a possible {there}; peak memory {peak_gigabytes():.2f} GB", flush=True)
    print("  grouping into people:", _text(_timed(lambda: opened.people_count)))
    shared = sparse.coo_array((np.ones(len(truth)), (opened.person_of_sighting, truth))).tocsr()
    pure, whole = (shared.max(axis=axis).sum() / len(truth) for axis in (1, 0))
    print(
        f"  {opened.people_count:,} found of {len(np.unique(truth)):,}: {pure:.1%} pure, and {whole:.1%} of sightings "
        f"in their person's largest group; peak memory {peak_gigabytes():.2f} GB",
        flush=True,
    )


def time_week(run: Path, files: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    write_sequence(folder, 0, [Camera(STYLES["park"], rng)], rng, frames=25, size=(384, 640))
    clip = folder / "videos/train/seq_0.mp4"
    index, footage = folder / "index", folder / "cams"
    _command("index", run, clip, "--out", index, "--time-zone", "UTC")  # which also fills the compilation cache
    truth = _write_week(index, footage, files)
    print(f"{len(truth):,} sightings in {files:,} files, with embeddings of {require_header(index).embedding_size:,}")
    sys.stdout.flush()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        fresh.submit(_time_page, index, truth).result()

    new = footage / f"cam0/{_FIRST_DAY + timedelta(days=_DAYS):%Y-%m-%d}/00.00.00.mp4"
    new.parent.mkdir()
    clip.rename(new)
    print("  one clip into an index of its own:", _text(_command("index", run, new, "--out", folder / "own")))
    print("  the same by naming the whole week's folder:", _text(_command("index", run, footage, "--out", index)))
    print("  forgetting it:", _text(_command("forget", index, new)))
    print("  the same clip by its name:", _text(_command("index", run, new, "--out", index)))
    print("  forgetting a day:", _text(_command("forget", index, "--before", f"{_FIRST_DAY + timedelta(1):%Y-%m-%d}")))
    print("  a search as a command:", _text(_command("search", index, "--like", f"s{files // _CAMERAS}t5")))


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
        create_index(index, Header(2))
        video, rows, key_frames = Video(path), [], []
        appearances = {track: Appearance() for track in range(2)}
        for track, (number, at, _) in enumerate(video.frames(numbers)):
            assert video.key_frame is not None
            rows.append((track, number, at, 1, (40, 40, 120, 240)))
            key_frames.append(video.key_frame)
            appearances[track].add(np.eye(2)[track], 1, 0)
        observations = with_appearances(without_embeddings(np.array(rows, ROW), key_frames, []), appearances)
        with IndexWriter(index) as writer:
            source = writer.add_source(
                path, path, file_version(path), 5, is_begun=True, complete=True, next_frame=_HOUR
            )
            writer.put_observations(source, observations)
            writer.commit()
        hits = [search(index, embeddings=embedding, top=1) for embedding in np.eye(2)]
        reports = [functools.partial(write_report, folder / "r.html", index, None, None, hit) for hit in hits]
        start, end = best_times(reports, 7)
        assert 'class="scene"' in (folder / "r.html").read_text()
        print(f"a report from an hour of .{suffix}: {start * 1e3:.0f} ms at its start, {end * 1e3:.0f} ms at its end")


def _index(run: Path, video: Path, out: Path) -> tuple[float, float]:
    from psjax.inference.indexing import build_index  # the page is measured without JAX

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
    parser.add_argument("--run", type=Path, default=Path("fast"), help="the run to index with")
    parser.add_argument("--files", type=int, default=30_000, help="of the week, each with 34 sightings")
    parser.add_argument("--only", choices=("week", "report", "indexing"))
    options = parser.parse_args()
    parts: dict[str, Callable[[Path], None]] = {
        "week": functools.partial(time_week, options.run, options.files),
        "report": time_report,
        "indexing": functools.partial(measure_indexing, options.run),
    }
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()

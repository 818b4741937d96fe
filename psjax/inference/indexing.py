"""Adding images and videos to an index."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.media.footage_files import is_video
from psjax.index.adding import cluster
from psjax.index.adding.adder import Adder, IndexSummary
from psjax.index.adding.frame_stream import frames_left
from psjax.index.adding.jobs import Job
from psjax.index.adding.observing import observed
from psjax.index.adding.orientation import warn_of_turned_cameras
from psjax.index.adding.survey import Survey, survey
from psjax.index.catalogue import AS_CROP, AS_SCENE, Catalogue
from psjax.index.folder import check_index_folder, claimed, writer_of
from psjax.index.header import PathLike, read_header
from psjax.index.model_copy import complete_header, dtype_of, matching_copy, start_index, store_detector
from psjax.index.moves import store_missing_digests
from psjax.index.reader import stored_catalogue
from psjax.index.starts import set_clock
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes

_MOST_COUNTED = 64  # files whose frames are counted for the progress bar. With more, it counts files


def build_index(
    run: PathLike,
    sources: Sequence[PathLike],
    out: PathLike,
    stride: int | None = None,
    images: str | None = None,
    *,
    detector: str | None = None,
    boxes: PathLike | None = None,
    pattern: str | None = None,
    time_zone: str | None = None,
    scheduler: str | None = None,
    include_forgotten: bool = False,
) -> IndexSummary:
    """Indexes what is new or changed among images, videos and folders of them.

    What cannot be read, be it a folder, a file or part of a video, is listed in the summary, and the rest is indexed.

    Args:
        run: a run, "ready" or "fast". A re-ID run finds people with the ready detector.
        stride: take every n-th frame of a video. By default, three a second, or what the index already has of it.
        images: "scenes" or "crops". By default they are crops to a re-ID run, and scenes to any other.
        detector: "detr", "yolox" or an ONNX file. By default it is the index's, or else the run's.
        boxes: a folder of MOT files, which give the videos' boxes in place of a detector.
        pattern: where a path names its camera or its time. The index keeps it.
        time_zone: of the times in paths, such as "Europe/Berlin". The index keeps it; at first it is this machine's.
        scheduler: the address of a Dask scheduler, whose workers then read the files.
        include_forgotten: also index footage that is as old as what `forget --before` has removed.
    """
    if stride is not None and stride < 1:
        raise InputError(f"The stride must be at least 1, not {stride}.")
    if images not in (None, "scenes", "crops"):
        raise InputError(f"Images are taken for 'scenes' or for 'crops', not {images!r}.")
    roots = [Path(source).expanduser() for source in sources]
    folder = Path(out).expanduser()
    check_index_folder(folder)
    catalogue = stored_catalogue(folder) if read_header(folder) else Catalogue()
    if include_forgotten:
        catalogue.settings.forgotten_until = None
    found = survey(roots, catalogue, pattern, time_zone, Path(boxes).expanduser() if boxes else None)

    with cluster.connected(scheduler) if scheduler else contextlib.nullcontext() as client:
        model = load(run, dtype_of(folder), detector=detector)
        stills_are_scenes = model.finds_people if images is None else images == "scenes"
        if not stills_are_scenes:
            model.for_crops()  # a one-step run refuses
        image_stride = AS_SCENE if model.embeds_crops and stills_are_scenes else AS_CROP

        with claimed(folder):
            needs_detector = _needs_detector(found, stills_are_scenes)
            model = _model_in(folder, model, os.fspath(run), needs_detector, is_detector_chosen=bool(detector))
            with writer_of(folder) as writer:
                complete_header(model, folder)
                set_clock(writer, time_zone, pattern)
                if include_forgotten:
                    writer.change_settings(forgotten_until=None)
                earlier_cameras = {source.camera for source in writer.catalogue.sources.values() if source.is_begun}
                adder = Adder(writer, found)
                _do(adder.list_files(roots, stride, image_stride), adder, model, client, folder)
                store_missing_digests(writer)
                writer.commit()
                writer.sweep()
                warn_of_turned_cameras(model, writer, earlier_cameras)
                adder.summary.detections = sum(source.detections for source in writer.catalogue.sources.values())
    return adder.summary


def _needs_detector(found: Survey, stills_are_scenes: bool) -> bool:
    return any(file not in found.box_files if is_video(file) else stills_are_scenes for file in found.cameras)


def _model_in(folder: Path, model: Model, run: str, needs_detector: bool, is_detector_chosen: bool) -> Model:
    """The model of a claimed index, which is made first if need be."""
    if read_header(folder) is None:
        model = for_scenes(model) if needs_detector else model
        start_index(folder, model, run)
        return model
    stored = matching_copy(model, run, folder)
    if not stored.finds_people and (needs_detector or model.finds_people):
        model = for_scenes(model)
        store_detector(model, folder)
        return model
    if is_detector_chosen and stored.fingerprint() != model.fingerprint():
        raise InputError(f"{folder} was made with another detector. Leave out --detector, or choose another --out.")
    return stored


def _do(jobs: list[Job], adder: Adder, model: Model, client: Any, folder: Path) -> None:
    if client is not None:
        adder.store(progress(cluster.observed_on(client, folder, jobs), "Indexing", len(jobs), unit="file"))
        return
    frames = sum(map(frames_left, jobs)) if len(jobs) <= _MOST_COUNTED else None
    with progress(None, "Indexing", frames or len(jobs), unit="frame" if frames else "file") as bar:
        on_frame = bar.update if frames else lambda: None
        on_file = bar.update if not frames else lambda: None
        adder.store(observed(model, jobs, on_frame=on_frame), on_file)

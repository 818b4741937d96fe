"""Showing what the detector sees: the numbered people of an image, of a moment of a video, or of a whole video."""

import contextlib
import itertools
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import PICTURE, VIDEO, check_output
from input_pipeline.common.parallel import prefetched, progress
from input_pipeline.media.moments import is_video_file, picture_of
from input_pipeline.media.video import Video
from psjax.index.footage import turned
from psjax.index.header import PathLike
from psjax.index.reader import IndexReader
from psjax.models.numbering import Found, numbered, people_in
from psjax.reports.drawn_detections import draw_picture, drawn_video

if TYPE_CHECKING:
    from psjax.models.model import Model

log = logging.getLogger(__name__)


def detect(
    run: "PathLike | Model",
    source: PathLike,
    at: str | float | None = None,
    draw: PathLike | None = None,
    stride: int | None = None,
    detector: PathLike | None = None,
) -> list[Found]:
    """Everyone in an image, in a video's frame at a time, or in all its frames that indexing would take.

    Args:
        run: a run, "ready", "fast", an index for its model, or a model.
        draw: a picture to write, or an .mp4 for a whole video.
        stride: of a whole video, take every n-th frame.
        detector: detr, yolox or an ONNX file, in place of the run's own.
    """
    path = Path(source).expanduser()
    out = None if draw is None else Path(draw).expanduser()
    is_whole_video = at is None and is_video_file(path)
    if stride is not None and (not is_whole_video or stride < 1):
        raise InputError("A stride is a positive number of frames, for a whole video. Leave it out here.")
    if out:
        if is_whole_video and out.suffix.lower() in PICTURE.suffixes:
            raise InputError(f"{path} is a video. Choose a moment with --at, or draw all of it into an .mp4.")
        check_output(out, VIDEO if is_whole_video else PICTURE)
    rotation = _rotation(run, path)
    if is_whole_video:
        return _detect_in_video(Video(path), stride or 0, rotation, _scene_model(run, detector), out)
    seconds, image = picture_of(path, at)
    image = turned(image, rotation)
    found = people_in(_scene_model(run, detector), image, seconds)
    if out:
        draw_picture(out, image, found)
    return found


def _detect_in_video(video: Video, stride: int, rotation: int, model: "Model", out: Path | None) -> list[Found]:
    upright = (frame._replace(image=turned(frame.image, rotation)) for frame in video.sampled(stride))
    frames, to_search = itertools.tee(prefetched(upright))
    results = zip(frames, model.detect_all(frame.image for frame in to_search), strict=True)
    found = []
    with drawn_video(out, model.parts if model.per_camera else None) if out else contextlib.nullcontext() as add_frame:
        for frame, detections in progress(results, "Detecting", video.expected_samples(stride), unit="frame"):
            found += numbered(detections, frame.seconds)
            if add_frame:
                add_frame(frame.seconds, frame.image, detections)
    if problem := video.problem():
        log.warning("%s", problem)
    return found


def _is_index(run: "PathLike | Model") -> bool:
    return isinstance(run, str | os.PathLike) and (Path(run).expanduser() / "index.json").is_file()


def _rotation(run: Any, file: Path) -> int:
    """That of a file which the index holds, so that people are numbered as a search numbers them."""
    if not _is_index(run):
        return 0
    source = IndexReader(run).catalogue.sources_by_path().get(file.resolve())
    return source.rotation if source else 0


def _scene_model(run: "PathLike | Model", detector: PathLike | None) -> "Model":
    """JAX is imported only here, once the input has been checked."""
    from psjax.index.model_copy import model_of_index
    from psjax.models.loading import load
    from psjax.models.model import Model
    from psjax.models.ready import for_scenes

    if isinstance(run, Model):
        return for_scenes(run, detector)
    if _is_index(run):
        return for_scenes(model_of_index(Path(run).expanduser()), detector)
    return for_scenes(load(run, detector=detector))

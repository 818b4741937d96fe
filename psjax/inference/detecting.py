"""Showing what the detector sees: the numbered people of an image, of a moment of a video, or of a whole video."""

import contextlib
import dataclasses
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.drawing import draw_tag, with_tags
from input_pipeline.media.encoding import video_writer
from input_pipeline.media.footage_files import is_video
from input_pipeline.media.images import read_image
from input_pipeline.media.times import as_seconds, clock
from input_pipeline.media.video import Video
from input_pipeline.parallel import prefetched, progress
from psjax.clustering.tracks import Tracker
from psjax.inference.index_store import PathLike
from psjax.runs.outputs import PICTURE, VIDEO, check_output, output_file, write_picture

if TYPE_CHECKING:
    from psjax.models.model import Detections, Model

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Found:
    """Someone in one picture."""

    person: int  # from 1, left to right in that picture
    box: list[float]
    score: float
    seconds: float | None = None  # None in an image


def detect(
    run: "PathLike | Model",
    source: PathLike,
    at: str | float | None = None,
    draw: PathLike | None = None,
    stride: int | None = None,
) -> list[Found]:
    """Everyone in an image, in a video's frame at a time, or in all its frames that indexing would take.

    Args:
        run: a run, "ready", an index for its model, or a model.
        draw: a picture to write, or an .mp4 for a whole video.
        stride: of a whole video, take every n-th frame.
    """
    path, out = Path(source).expanduser(), None if draw is None else Path(draw).expanduser()
    whole = at is None and _is_video_file(path)
    if stride is not None and (not whole or stride < 1):
        raise InputError("A stride is a positive number of frames, for a whole video. Leave it out here.")
    if out:
        if whole and out.suffix.lower() in PICTURE.suffixes:
            raise InputError(f"{path} is a video. Choose a moment with --at, or draw all of it into an .mp4.")
        check_output(out, VIDEO if whole else PICTURE)
    if whole:
        return list(_in_video(Video(path), stride or 0, run, out))
    seconds, image = picture_of(path, at)
    found = people_in(_finder(run), image, seconds)
    if out:
        write_picture(out, _drawn(image, found, [each.person - 1 for each in found]))
    return found


def picture_of(path: Path, at: str | float | None) -> tuple[float | None, np.ndarray]:
    """An image, or the frame of a video that is nearest to a time, with its own time."""
    if not _is_video_file(path):
        if at is not None:
            raise InputError(f"{path} is an image, so it has no time {at}. Leave out --at.")
        return None, read_image(path)
    video = Video(path)
    if at is None:
        raise InputError(f"{path} is a video. Choose a moment of it, as with --at 0:07.")
    return video.at(as_seconds(at))


def people_in(model: "Model", image: np.ndarray, seconds: float | None = None) -> list[Found]:
    return _numbered(model.detect(image), seconds)[0]


def _is_video_file(path: Path) -> bool:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'not found'}. Name one image or video.")
    return is_video(path)


def _finder(run: "PathLike | Model") -> "Model":
    from psjax.inference.index_model import model_of_index
    from psjax.models.loading import load
    from psjax.models.model import Model
    from psjax.models.ready import for_scenes

    if isinstance(run, Model):
        return for_scenes(run)
    folder = Path(run).expanduser()
    return for_scenes(model_of_index(folder) if (folder / "index.json").is_file() else load(run))


def _numbered(detections: "Detections", seconds: float | None) -> tuple[list[Found], np.ndarray]:
    """The people, and each one's place among the detections."""
    order = np.argsort(detections.boxes[:, [0, 2]].sum(1), kind="stable")
    boxes, scores = detections.boxes.astype(float).round(1).tolist(), detections.scores.astype(float).round(3).tolist()
    time = None if seconds is None else round(seconds, 3)
    return [Found(number, boxes[i], scores[i], time) for number, i in enumerate(order.tolist(), 1)], order


def _drawn(image: np.ndarray, found: list[Found], hues: list[int]) -> np.ndarray:
    return with_tags(image, np.array([each.box for each in found]), [str(each.person) for each in found], hues)


def _in_video(video: Video, stride: int, run: "PathLike | Model", out: Path | None) -> Iterator[Found]:
    """Numbers start again in each frame, as a query counts them. A colour follows someone's track."""
    model, tracker = _finder(run), Tracker()
    frames, to_search = itertools.tee(prefetched(video.sampled(stride)))
    results = zip(frames, model.detect_all(frame.image for frame in to_search), strict=True)
    with contextlib.ExitStack() as stack:
        add = out and stack.enter_context(video_writer(stack.enter_context(output_file(out, VIDEO)), VIDEO.stamp))
        for frame, detections in progress(results, "Detecting", video.expected_samples(stride), unit="frame"):
            found, order = _numbered(detections, frame.seconds)
            yield from found
            if add:
                tracks = tracker.follow(frame.seconds, detections.boxes, detections.embeddings)
                drawn = _drawn(frame.image, found, tracks[order].tolist())
                draw_tag(drawn, clock(frame.seconds, 2), 0, len(drawn))
                add(frame.seconds, drawn)
    if problem := video.problem():
        log.warning("%s", problem)

"""Pictures and videos with each detected person's box and number drawn on them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.common.outputs import VIDEO, output_file
from input_pipeline.media.drawing import draw_tag, with_tags
from input_pipeline.media.encoding import video_writer
from input_pipeline.media.images import write_picture
from input_pipeline.media.times import clock
from psjax.clustering.corrections import Part
from psjax.clustering.tracks import Tracker
from psjax.models.numbering import Found, left_to_right, numbered

if TYPE_CHECKING:
    from psjax.models.model import Detections


def draw_picture(path: Path, image: np.ndarray, people: Sequence[Found]) -> None:
    write_picture(path, _drawn(image, people, hues=[each.person - 1 for each in people]))


@contextlib.contextmanager
def drawn_video(
    path: Path, parts: tuple[Part, ...] | None
) -> Iterator[Callable[[float, np.ndarray, "Detections"], None]]:
    """Gives a function that adds a frame. Numbers start again in each frame, and a colour follows someone's track.

    Args:
        parts: of the embeddings, if they are raw.
    """
    tracker = Tracker(parts=parts)
    with output_file(path, VIDEO) as file, video_writer(file, VIDEO.stamp) as write_frame:

        def add(seconds: float, image: np.ndarray, detections: "Detections") -> None:
            tracks = tracker.follow(seconds, detections.boxes, detections.embeddings)
            drawn = _drawn(image, numbered(detections, seconds), hues=tracks[left_to_right(detections)].tolist())
            draw_tag(drawn, clock(seconds, 2), 0, len(drawn))
            write_frame(seconds, drawn)

        yield add


def _drawn(image: np.ndarray, people: Sequence[Found], hues: list[int]) -> np.ndarray:
    return with_tags(image, np.array([each.box for each in people]), [str(each.person) for each in people], hues)

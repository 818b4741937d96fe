"""A search's result as one self-contained HTML page."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.drawing import with_boxes
from input_pipeline.media.images import cut_out, read_image
from input_pipeline.media.video import Video
from psjax.inference.coverage import omissions
from psjax.inference.index_store import IndexStore, Source, file_version
from psjax.inference.pages import image_tag, paragraph, section, write_page
from psjax.inference.presenting import box_text, when
from psjax.inference.searching import Hit

_PICTURE_HEIGHT = 300


def write_report(
    path: str | os.PathLike[str],
    index: str | os.PathLike[str],
    query: str | os.PathLike[str],
    box: Any,
    hits: Sequence[Hit],
) -> None:
    """Writes the page for the image file `query`, its box or None, and the hits that `search` found in `index`."""
    image = read_image(Path(query))
    sections = [section("Query", _pictures(image, box), {"Source": os.fspath(query)})]
    with IndexStore(Path(index).expanduser()) as store:
        pictures = dict(_hit_pictures(store, hits))
        sections[:0] = map(
            paragraph, ["Hits are ranked by appearance. Even the best may be someone else.", *omissions(store)]
        )
    for i, hit in enumerate(hits):
        facts = {"Similarity": f"{hit.similarity:.3f}", "Source": hit.source, "Time": when(hit), "Box": box_text(hit)}
        missing = "<p>No picture: the file has moved or changed since it was indexed.</p>"
        sections.append(section(f"Hit {i + 1}", pictures.get(i, missing), facts))
    write_page(Path(path), "Person search", sections if hits else [*sections, paragraph("The index holds nobody.")])


def _hit_pictures(store: IndexStore, hits: Sequence[Hit]) -> Iterator[tuple[int, str]]:
    """Each hit's place and pictures, reading each file once. A file that is no longer what was indexed gives none."""
    places: dict[Path, dict[int | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for i, hit in enumerate(hits):
        places[Path(hit.source)][hit.frame].append(i)
    for file, frames in places.items():
        try:
            source = store.find(file)
            if source is None or source.version != file_version(file):
                continue
            numbers = {frame for frame in frames if frame is not None}
            images: Any = _video_frames(store, source, numbers) if numbers else [(None, read_image(file))]
            for frame, image in images:
                yield from ((i, _pictures(image, hits[i].box)) for i in frames[frame])
        except (InputError, OSError):
            continue


def _video_frames(store: IndexStore, source: Source, numbers: set[int]) -> Iterator[tuple[int, np.ndarray]]:
    """A video without stretches was indexed through OpenCV: its boxes are in stored pixels, with no key frames."""
    video = Video(source.path, stored_pixels=not store.stretches(source.id))
    return video.frames_at({number: store.key_frame(source.id, number) for number in numbers})


def _pictures(image: np.ndarray, box: Any) -> str:
    """The crop and, unless that is the whole image, the scene with its box."""
    crop = image if box is None else cut_out(image, np.asarray(box))
    if crop.shape == image.shape:
        return image_tag(_shrunk(crop), "crop")
    scene = _shrunk(image)
    return image_tag(_shrunk(crop), "crop") + image_tag(
        with_boxes(scene, np.asarray(box) * len(scene) / len(image), thickness=3), "scene"
    )


def _shrunk(image: np.ndarray) -> np.ndarray:
    scale = min(_PICTURE_HEIGHT / image.shape[0], 3 * _PICTURE_HEIGHT / image.shape[1], 1)
    return cv2.resize(image, [max(round(side * scale), 1) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA)

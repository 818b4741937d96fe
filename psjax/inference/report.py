"""A search's result as one self-contained HTML page."""

import base64
import html
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.drawing import with_boxes
from input_pipeline.media.images import cut_out, encode, read_image
from input_pipeline.media.video import Video
from input_pipeline.text import printable
from psjax.inference.coverage import omissions
from psjax.inference.index_store import IndexStore, Source, file_version
from psjax.inference.presenting import box_text, when
from psjax.inference.searching import Hit
from psjax.runs.outputs import REPORT, output_file

_PICTURE_HEIGHT = 300
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Person search</title>
<style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
section { display: flex; flex-wrap: wrap; gap: 1rem; padding: 1rem 0; border-top: 1px solid #8886 }
img { height: 200px; object-fit: contain; object-position: left; max-width: 100% }
img.crop { width: 110px }
section div { flex: 1 1 16rem; overflow-wrap: anywhere }
h2, dl { margin: 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem }
dt { opacity: .65 }
dd { margin: 0 }
</style>
<h1>Person search</h1>
<p>Hits are ranked by appearance. Even the best may be someone else.</p>
"""


def write_report(
    path: str | os.PathLike[str],
    index: str | os.PathLike[str],
    query: str | os.PathLike[str],
    box: Any,
    hits: Sequence[Hit],
) -> None:
    """Writes the page for the image file `query`, its box or None, and the hits that `search` found in `index`."""
    image = read_image(Path(query))
    sections = [_section("Query", _pictures(image, box), {"Source": os.fspath(query)})]
    with IndexStore(Path(index).expanduser()) as store:
        pictures = dict(_hit_pictures(store, hits))
        sections[:0] = (f"<p>{html.escape(printable(line))}</p>\n" for line in omissions(store))
    for i, hit in enumerate(hits):
        facts = {"Similarity": f"{hit.similarity:.3f}", "Source": hit.source, "Time": when(hit), "Box": box_text(hit)}
        missing = "<p>No picture: the file has moved or changed since it was indexed.</p>"
        sections.append(_section(f"Hit {i + 1}", pictures.get(i, missing), facts))
    nobody = "" if hits else "<p>The index holds nobody.</p>"
    with output_file(Path(path), REPORT) as file:
        file.write(f"{_HEAD}{''.join(sections)}{nobody}<!-- {REPORT.stamp} -->\n</html>\n".encode())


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
        return _image_tag(_shrunk(crop), "crop")
    scene = _shrunk(image)
    return _image_tag(_shrunk(crop), "crop") + _image_tag(
        with_boxes(scene, np.asarray(box) * len(scene) / len(image), thickness=3), "scene"
    )


def _shrunk(image: np.ndarray) -> np.ndarray:
    scale = min(_PICTURE_HEIGHT / image.shape[0], 3 * _PICTURE_HEIGHT / image.shape[1], 1)
    return cv2.resize(image, [max(round(side * scale), 1) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA)


def _image_tag(image: np.ndarray, kind: str) -> str:
    data = base64.b64encode(encode(image, quality=85)).decode()
    return f'<img class="{kind}" alt="{kind}" src="data:image/jpeg;base64,{data}">'


def _section(title: str, pictures: str, facts: dict[str, str]) -> str:
    entries = "".join(f"<dt>{name}</dt><dd>{html.escape(printable(value))}</dd>" for name, value in facts.items())
    return f"<section>{pictures}<div><h2>{title}</h2><dl>{entries}</dl></div></section>\n"

"""An index's tracks for other tools: as MOT, COCO or CSV."""

import csv
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.images import write_image
from input_pipeline.parallel import progress
from input_pipeline.records import UNLABELLED
from input_pipeline.text import printable
from psjax.inference.coverage import omissions
from psjax.inference.footage import check_at_hand, frames_of
from psjax.inference.index_catalogue import Source
from psjax.inference.index_store import STILL, PathLike
from psjax.inference.opened_index import Index, IndexLike, as_index, short_names
from psjax.runs.outputs import new_folder

_COPY_ROWS = 65536

log = logging.getLogger(__name__)


class _File(NamedTuple):
    source: Source
    rows: np.ndarray  # in frame order
    name: str  # safe as a file's, and no other's


def write_tracks(index: IndexLike, out: PathLike, format: str, embeddings: bool = False, ids: str | None = None) -> int:
    """Fills a new folder, and returns the number of detections written.

    Args:
        format: "mot", "coco" or "csv".
        embeddings: also write .npy files, with a row for each line or annotation.
        ids: what MOT's one id stands for: "sightings", which is the default, or "people". The others have both.
    """
    if format not in ("mot", "coco", "csv"):
        raise InputError(f"Tracks are written as mot, coco or csv, not {format!r}.")
    if ids is not None and (format != "mot" or ids not in ("sightings", "people")):
        raise InputError("--ids is sightings or people, and only for mot: the other formats have both. Leave it out.")
    index = as_index(index)
    files = _files(index)
    if format == "mot":
        if stills := sum(not file.source.next_frame for file in files):
            log.warning("Left out: %d stills, as MOT is for video. COCO and CSV hold them.", stills)
        files = [file for file in files if file.source.next_frame]
    if not files:
        raise InputError(
            f"{index.folder} holds nobody{' in a video' * (format == 'mot')}, so there is nothing to write."
        )
    for line in omissions(index.store):
        log.warning("%s", line)
    with new_folder(Path(out).expanduser(), "--out") as folder:
        if format == "mot":
            groups = {file.name: _write_mot(index, file, folder, ids == "people") for file in files}
        else:
            (_write_coco if format == "coco" else _write_csv)(index, files, folder)
            groups = {"embeddings": np.concatenate([file.rows for file in files])}
        for name, rows in groups.items() if embeddings else ():
            _write_embeddings(index, rows, folder / f"{name}.npy")
    return sum(map(len, groups.values()))


def _files(index: Index) -> list[_File]:
    rows = np.flatnonzero(index.sightings.of_row >= 0)
    rows = rows[np.argsort(index.sightings.rows["source"][rows], kind="stable")]
    numbers, firsts = np.unique(index.sightings.rows["source"][rows], return_index=True)
    sources, names = [index.source(number) for number in numbers.tolist()], dict[str, str]()
    for source, name in zip(sources, short_names([source.path for source in sources]), strict=True):
        name = re.sub(r"[^\w-]+", "_", Path(name).with_suffix("").as_posix())[-50:]
        while name.casefold() in names:
            name += f"_s{source.id}"
        names[name.casefold()] = name
    return list(map(_File, sources, np.split(rows, firsts[1:]), names.values()))


def _people_once_a_frame(index: Index, rows: np.ndarray) -> np.ndarray:
    """Each row's person. Where overlapping boxes of one frame have the same, only the surest keeps it."""
    own, people = index.sightings.rows[rows], index.person_of_sighting[index.sightings.of_row[rows]]
    order = np.argsort(-own["score"], kind="stable")
    kept = order[np.unique((own["frame"].astype(np.int64) << 32 | people)[order], return_index=True)[1]]
    return np.where(np.isin(np.arange(len(rows)), kept), people, UNLABELLED)


def _write_mot(index: Index, file: _File, folder: Path, by_people: bool) -> np.ndarray:
    """Returns the rows written. MOT counts frames and ids from 1."""
    sightings = index.sightings
    ids = _people_once_a_frame(index, file.rows) if by_people else sightings.tracks[sightings.of_row[file.rows]] + 1
    rows, ids = file.rows[ids != UNLABELLED], ids[ids != UNLABELLED]
    own = sightings.rows[rows]
    columns = own["frame"] + 1, ids, own["box"][:, :2], own["box"][:, 2:] - own["box"][:, :2], own["score"]
    np.savetxt(folder / f"{file.name}.txt", np.column_stack(columns), "%d,%d,%.1f,%.1f,%.1f,%.1f,%.3f,-1,-1,-1")
    return rows


def _detections(index: Index, file: _File) -> Iterator[tuple[int, int, float, list[float], float]]:
    """Each row's sighting, frame, time, box and score."""
    own = index.sightings.rows[file.rows]
    rounded = (
        own[name].astype(float).round(places).tolist() for name, places in (("seconds", 3), ("box", 1), ("score", 3))
    )
    return zip(index.sightings.of_row[file.rows].tolist(), own["frame"].tolist(), *rounded, strict=True)


def _write_csv(index: Index, files: list[_File], folder: Path) -> None:
    with (folder / "tracks.csv").open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(["source", "camera", "frame", "seconds", "sighting", "person", "x1", "y1", "x2", "y2", "score"])
        for file in files:
            camera = index.camera_names[index.camera_of_source[file.source.id]]
            place = _as_text(str(file.source.path)), _as_text(camera)
            for sighting, frame, seconds, box, score in _detections(index, file):
                when = ("", "") if frame == STILL else (frame, seconds)
                who = index.sightings.id_of(sighting), index.person_of_sighting[sighting]
                writer.writerow([*place, *when, *who, *box, score])


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + printable(name)


def _write_coco(index: Index, files: list[_File], folder: Path) -> None:
    """With the frames that have anyone. Someone seen only once gets no identity, as there is nothing to learn from."""
    for file in files:
        check_at_hand(index, file.source)
    totals = np.bincount(index.person_of_sighting, index.sightings.counts)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for file in progress(files, "Writing frames", unit="file"):
        detections, image_ids = list(_detections(index, file)), {}
        times = {frame: seconds for _, frame, seconds, _, _ in detections}
        for frame, image in frames_of(index, file.source, times):
            name = f"images/{file.name}.jpg" if frame == STILL else f"images/{file.name}/{frame:06}.jpg"
            write_image(folder / name, image)
            image_ids[frame] = len(images) + 1
            camera = index.camera_names[index.camera_of_source[file.source.id]]
            entry = {"id": image_ids[frame], "file_name": name, "height": len(image), "width": image.shape[1]}
            when = {} if frame == STILL else {"frame": frame, "seconds": times[frame]}
            images.append(entry | {"camera": printable(camera), "video_id": file.source.id} | when)
        people = _people_once_a_frame(index, file.rows).tolist()
        for (sighting, frame, _, (x1, y1, x2, y2), score), person in zip(detections, people, strict=True):
            width, height = round(x2 - x1, 1), round(y2 - y1, 1)
            who = {"person_id": person if person != UNLABELLED and totals[person] > 1 else UNLABELLED}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_ids[frame], "category_id": 1, "iscrowd": 0}
                | {"bbox": [x1, y1, width, height], "area": round(width * height, 1), "score": score}
                | {"attributes": who | {"track_id": sighting + 1, "sighting": index.sightings.id_of(sighting)}}
            )
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(document))


def _write_embeddings(index: Index, rows: np.ndarray, path: Path) -> None:
    embeddings = index.sightings.embeddings
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), embeddings.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), _COPY_ROWS):
            file.write(embeddings[rows[start : start + _COPY_ROWS]].tobytes())

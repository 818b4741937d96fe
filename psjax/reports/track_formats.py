"""Writing an index's detections as MOT, COCO or CSV."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.common.parallel import progress
from input_pipeline.common.text import printable
from input_pipeline.media.images import write_image
from input_pipeline.records import UNLABELLED
from psjax.index.catalogue import STILL, Source
from psjax.index.footage import check_at_hand, frames_of
from psjax.index.reader import short_names
from psjax.matching.opened_index import Index

_COPY_ROWS = 65536
_LONGEST_NAME = 50


class IndexedFile(NamedTuple):
    source: Source
    rows: np.ndarray  # in frame order
    name: str  # safe as a file's, and no other's


class _Detection(NamedTuple):
    sighting: int
    frame: int
    seconds: float
    box: list[float]
    score: float


def files_with_people(index: Index) -> list[IndexedFile]:
    table = index.sightings
    rows = np.flatnonzero(table.of_row >= 0)
    rows = rows[np.argsort(table.rows["source"][rows], kind="stable")]
    numbers, firsts = np.unique(table.rows["source"][rows], return_index=True)
    sources = [index.source(number) for number in numbers.tolist()]
    return list(map(IndexedFile, sources, np.split(rows, firsts[1:]), _safe_names(sources)))


def write_mot(index: Index, file: IndexedFile, folder: Path, by_people: bool) -> np.ndarray:
    """Returns the rows written. MOT counts frames and ids from 1."""
    table = index.sightings
    ids = _people_once_a_frame(index, file.rows) if by_people else table.tracks[table.of_row[file.rows]] + 1
    has_id = ids != UNLABELLED
    rows = file.rows[has_id]
    detections = table.rows[rows]
    corners = detections["box"][:, :2]
    sides = detections["box"][:, 2:] - corners
    lines = np.column_stack([detections["frame"] + 1, ids[has_id], corners, sides, detections["score"]])
    np.savetxt(folder / f"{file.name}.txt", lines, "%d,%d,%.1f,%.1f,%.1f,%.1f,%.3f,-1,-1,-1")
    return rows


def write_csv(index: Index, files: list[IndexedFile], folder: Path) -> None:
    with (folder / "tracks.csv").open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(["source", "camera", "frame", "seconds", "sighting", "person", "x1", "y1", "x2", "y2", "score"])
        for file in files:
            where = _as_text(str(file.source.path)), _as_text(index.camera_name_of(file.source))
            for detection in _detections(index, file):
                when = ("", "") if detection.frame == STILL else (detection.frame, detection.seconds)
                who = index.sightings.id_of(detection.sighting), index.person_of_sighting[detection.sighting]
                writer.writerow([*where, *when, *who, *detection.box, detection.score])


def write_coco(index: Index, files: list[IndexedFile], folder: Path) -> None:
    """With the frames that have anyone. Someone seen only once gets no identity, as there is nothing to learn from."""
    for file in files:
        check_at_hand(index, file.source)
    detections_of_person = np.bincount(index.person_of_sighting, index.sightings.counts)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for file in progress(files, "Writing frames", unit="file"):
        detections = list(_detections(index, file))
        times = {detection.frame: detection.seconds for detection in detections}
        image_ids = {}
        for frame, image in frames_of(index, file.source, times):
            name = f"images/{file.name}.jpg" if frame == STILL else f"images/{file.name}/{frame:06}.jpg"
            write_image(folder / name, image)
            image_ids[frame] = len(images) + 1
            entry = {"id": image_ids[frame], "file_name": name, "height": len(image), "width": image.shape[1]}
            entry |= {"camera": printable(index.camera_name_of(file.source)), "video_id": file.source.id}
            if frame != STILL:
                entry |= {"frame": frame, "seconds": times[frame]}
            images.append(entry)
        for detection, person in zip(detections, _people_once_a_frame(index, file.rows).tolist(), strict=True):
            if person != UNLABELLED and detections_of_person[person] == 1:
                person = UNLABELLED
            ids = {"id": len(annotations) + 1, "image_id": image_ids[detection.frame]}
            annotations.append(ids | _annotation(index, detection, person))
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(document))


def write_embeddings(index: Index, rows: np.ndarray, path: Path) -> None:
    """As .npy, a block of rows at a time."""
    embeddings = index.sightings.embeddings
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), embeddings.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), _COPY_ROWS):
            file.write(embeddings[rows[start : start + _COPY_ROWS]].tobytes())


def _safe_names(sources: list[Source]) -> list[str]:
    """Names that differ even where a file system ignores case."""
    names: dict[str, str] = {}
    for source, short in zip(sources, short_names([source.path for source in sources]), strict=True):
        name = re.sub(r"[^\w-]+", "_", Path(short).with_suffix("").as_posix())[-_LONGEST_NAME:]
        while name.casefold() in names:
            name += f"_s{source.id}"
        names[name.casefold()] = name
    return list(names.values())


def _people_once_a_frame(index: Index, rows: np.ndarray) -> np.ndarray:
    """Each row's person. Where overlapping boxes of one frame have the same, only the surest keeps it."""
    detections = index.sightings.rows[rows]
    people = index.person_of_sighting[index.sightings.of_row[rows]]
    surest_first = np.argsort(-detections["score"], kind="stable")
    pairs = np.column_stack([detections["frame"], people])[surest_first]
    kept = surest_first[np.unique(pairs, axis=0, return_index=True)[1]]
    result = np.full(len(rows), UNLABELLED)
    result[kept] = people[kept]
    return result


def _detections(index: Index, file: IndexedFile) -> Iterator[_Detection]:
    rows = index.sightings.rows[file.rows]
    return map(
        _Detection,
        index.sightings.of_row[file.rows].tolist(),
        rows["frame"].tolist(),
        rows["seconds"].astype(float).round(3).tolist(),
        rows["box"].astype(float).round(1).tolist(),
        rows["score"].astype(float).round(3).tolist(),
    )


def _annotation(index: Index, detection: _Detection, person: int) -> dict[str, Any]:
    x1, y1, x2, y2 = detection.box
    width, height = round(x2 - x1, 1), round(y2 - y1, 1)
    sighting = detection.sighting
    return {
        "category_id": 1,
        "iscrowd": 0,
        "bbox": [x1, y1, width, height],
        "area": round(width * height, 1),
        "score": detection.score,
        "attributes": {"person_id": person, "track_id": sighting + 1, "sighting": index.sightings.id_of(sighting)},
    }


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    if name.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{printable(name)}"
    return printable(name)

"""Writing an index's detections as MOT, COCO or CSV."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.common.parallel import progress
from input_pipeline.common.text import printable
from input_pipeline.media.images import write_image
from input_pipeline.recorders.names import camera_names
from input_pipeline.records import UNLABELLED
from psjax.index.catalogue import Source
from psjax.index.footage import check_at_hand, frames_of
from psjax.index.observations import STILL
from psjax.index.sighting_table import Detection, detections_in
from psjax.matching.opened_index import Index

_LONGEST_NAME = 50
_COLUMNS = "source camera frame seconds sighting person x1 y1 x2 y2 score time track"


class IndexedFile(NamedTuple):
    source: Source
    name: str  # safe as a file's, and no other's


def files_with_people(index: Index) -> list[IndexedFile]:
    sources = [index.source(number) for number in np.unique(index.sightings.sources).tolist()]
    return list(map(IndexedFile, sources, _safe_names(sources)))


def write_mot(index: Index, file: IndexedFile, folder: Path, by_people: bool, embeddings: bool) -> int:
    """Returns the number of lines. MOT counts frames and ids from 1."""
    rows, sightings = index.rows_in(file.source)
    ids = _people_once_a_frame(index, rows, sightings) if by_people else rows["track"] + 1
    has_id = ids != UNLABELLED
    rows, sightings, ids = rows[has_id], sightings[has_id], ids[has_id]
    corners = rows["box"][:, :2]
    sides = rows["box"][:, 2:] - corners
    lines = np.column_stack([rows["frame"] + 1, ids, corners, sides, rows["score"]])
    np.savetxt(folder / f"{file.name}.txt", lines, "%d,%d,%.1f,%.1f,%.1f,%.1f,%.3f,-1,-1,-1")
    if embeddings:
        write_embeddings(index, [(rows, sightings)], len(rows), folder / f"{file.name}.npy")
    return len(rows)


def write_csv(index: Index, files: list[IndexedFile], folder: Path) -> None:
    with (folder / "tracks.csv").open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(_COLUMNS.split())
        for file in files:
            where = _as_text(str(file.source.path)), _as_text(index.camera_name_of(file.source))
            for detection in detections_in(*index.rows_in(file.source)):
                sighting = detection.sighting
                when = ("", "") if detection.frame == STILL else (detection.frame, detection.seconds)
                who = index.sightings.id_of(sighting), index.person_of_sighting[sighting]
                time = index.time_of(file.source, detection.seconds)
                track = index.track_of_sighting[sighting] + 1
                writer.writerow([*where, *when, *who, *detection.box, round(detection.score, 3), time, track])


def write_coco(index: Index, files: list[IndexedFile], folder: Path) -> None:
    """With the frames that have anyone. Someone seen only once gets no identity, as there is nothing to learn from."""
    for file in files:
        check_at_hand(index, file.source)
    detections_of_person = np.bincount(index.person_of_sighting, index.sightings.counts)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for file in progress(files, "Writing frames", unit="file"):
        rows, sightings = index.rows_in(file.source)
        detections = detections_in(rows, sightings)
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
            if time := index.time_of(file.source, times[frame]):
                entry["time"] = time
            images.append(entry)
        for detection, person in zip(detections, _people_once_a_frame(index, rows, sightings).tolist(), strict=True):
            if person != UNLABELLED and detections_of_person[person] == 1:
                person = UNLABELLED
            ids = {"id": len(annotations) + 1, "image_id": image_ids[detection.frame]}
            annotations.append(ids | _annotation(index, detection, person))
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "labels.json").write_text(json.dumps(document))


def write_embeddings(index: Index, files: Iterable[tuple[np.ndarray, np.ndarray]], count: int, path: Path) -> None:
    """As .npy, for `count` detections in all: the rows and sightings of each file. Each gets its nearest view's."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, index.sightings.embedding_size)}
        np.lib.format.write_array_header_1_0(file, header)
        for rows, sightings in files:
            views = {}
            for sighting in np.unique(sightings).tolist():
                detections, compact = index.views_of(sighting)
                frames = np.array([each.frame for each in detections])
                views[sighting] = frames, index.corrected.views(compact, sighting)
            for frame, sighting in zip(rows["frame"].tolist(), sightings.tolist(), strict=True):
                frames, embeddings = views[sighting]
                file.write(embeddings[np.abs(frames - frame).argmin()].astype("<f4").tobytes())


def _safe_names(sources: list[Source]) -> list[str]:
    """Names that differ even where a file system ignores case."""
    names: dict[str, str] = {}
    short_names = camera_names([source.path for source in sources])
    for source in sources:
        name = re.sub(r"[^\w-]+", "_", Path(short_names[source.path]).with_suffix("").as_posix())[-_LONGEST_NAME:]
        while name.casefold() in names:
            name += f"_s{source.id}"
        names[name.casefold()] = name
    return list(names.values())


def _people_once_a_frame(index: Index, rows: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    """Each row's person. Where overlapping boxes of one frame have the same, only the first and surest keeps it."""
    people = index.person_of_sighting[sightings]
    kept = np.unique(np.column_stack([rows["frame"], people]), axis=0, return_index=True)[1]
    result = np.full(len(rows), UNLABELLED)
    result[kept] = people[kept]
    return result


def _annotation(index: Index, detection: Detection, person: int) -> dict[str, Any]:
    x1, y1, x2, y2 = detection.box
    width, height = round(x2 - x1, 1), round(y2 - y1, 1)
    sighting = detection.sighting
    track = int(index.track_of_sighting[sighting]) + 1
    return {
        "category_id": 1,
        "iscrowd": 0,
        "bbox": [x1, y1, width, height],
        "area": round(width * height, 1),
        "score": round(detection.score, 3),
        "attributes": {"person_id": person, "track_id": track, "sighting": index.sightings.id_of(sighting)},
    }


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    if name.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{printable(name)}"
    return printable(name)

"""An index's tracks for other tools."""

import logging
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import new_folder
from psjax.index.coverage import warn_of
from psjax.index.header import PathLike
from psjax.matching.opened_index import IndexLike, as_index
from psjax.reports import track_formats

log = logging.getLogger(__name__)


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
    files = track_formats.files_with_people(index)
    if format == "mot":
        videos = [file for file in files if file.source.is_video]
        if len(videos) < len(files):
            log.warning("Left out: %d stills, as MOT is for video. COCO and CSV hold them.", len(files) - len(videos))
        files = videos
    if not files:
        nobody = "nobody in a video" if format == "mot" else "nobody"
        raise InputError(f"{index.folder} holds {nobody}, so there is nothing to write.")
    warn_of(index.omissions)
    with new_folder(Path(out).expanduser(), "--out") as folder:
        if format == "mot":
            return sum(track_formats.write_mot(index, file, folder, ids == "people", embeddings) for file in files)
        write = track_formats.write_coco if format == "coco" else track_formats.write_csv
        write(index, files, folder)
        count = int(index.sightings.counts.sum())
        if embeddings:
            rows = (index.rows_in(file.source) for file in files)
            track_formats.write_embeddings(index, rows, count, folder / "embeddings.npy")
        return count

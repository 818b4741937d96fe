"""Reading an index of format 1 or 2 as if it had the current one. Nothing is written.

    catalogue.sqlite    format 1 may lack any table but `state` and `sources`
    rows.G.bin          one _ROW for each detection. G is the generation, which `state` has with the number of rows
    embeddings.G.bin    one little-endian float32 vector for each detection

Every detection's embedding becomes a view, so none is lost.
"""

import dataclasses
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.common.text import read_json
from psjax.index.adding.summarising import without_embeddings
from psjax.index.catalogue import Camera, Catalogue, Settings, Source, as_path, reading
from psjax.index.header import damaged, require_header
from psjax.index.observations import ROW, Observations, compacted, rounded
from psjax.index.older.tracking import tracks_of

_ROW = np.dtype([("source", "<i4"), ("frame", "<i4"), ("seconds", "<f4"), ("score", "<f4"), ("box", "<f4", 4)])


class OlderIndex:
    def __init__(self, folder: Path) -> None:
        specs = [read_json(file)["model"]["network"] for file in folder.glob("model/checkpoints/*/info.json")]
        score_weighting = all(spec.get("score_weighting", True) for spec in specs)
        self.header = dataclasses.replace(require_header(folder), score_weighting=score_weighting)

        tables = _read_tables(folder)
        if not tables["state"]:
            raise damaged(folder / "catalogue.sqlite")
        generation, count = tables["state"][0]
        self._rows = _mapped(folder / f"rows.{generation}.bin", _ROW, count)
        vector = np.dtype(("<f4", self.header.embedding_size))
        self._embeddings = _mapped(folder / f"embeddings.{generation}.bin", vector, count)
        self._key_frames = _by_source(tables["key_frames"])
        self._cached_frames = _by_source(tables["cached_frames"])
        self._row_numbers: dict[int, np.ndarray] = {}
        self._tracks = {source: np.frombuffer(tracks, "<i4") for source, tracks in tables["tracks"]}

        sources = self._sources(tables)
        self.catalogue = Catalogue(
            {source.id: source for source in sources},
            {as_path(path): Camera(statistics=record) for path, record in tables["cameras"]},
            {as_path(path): os.fsdecode(message) for path, message in tables["problems"]},
            Settings(last_source=dict(tables["sqlite_sequence"]).get("sources", 0)),
        )

    def observations(self, source: Source) -> Observations:
        """Of a file in which anyone was seen."""
        order = np.argsort(self._tracks[source.id], kind="stable")
        numbers = self._row_numbers[source.id][order]
        rows = np.zeros(len(numbers), ROW)
        rows["track"] = self._tracks[source.id][order]
        for name in ("frame", "seconds", "score", "box"):
            rows[name] = self._rows[name][numbers]
        cached = [key for (key,) in self._cached_frames[source.id]]
        observations = without_embeddings(rounded(rows), self._key_frames[source.id], cached)

        counts = observations.sightings["detections"]
        firsts = np.cumsum(counts) - counts
        embeddings = self._embeddings[numbers]
        sums = np.add.reduceat(embeddings * rows["score"][:, None], firsts)
        means = sums / np.maximum(np.add.reduceat(rows["score"], firsts), 1e-6)[:, None]
        observations.sightings["views"] = np.where(counts > 1, counts, 0)
        view_rows = np.flatnonzero((counts > 1).repeat(counts))
        views = compacted(embeddings[view_rows])
        return dataclasses.replace(observations, means=compacted(means), view_rows=view_rows, views=views)

    def _sources(self, tables: dict[str, list[Any]]) -> list[Source]:
        """Also finds each one's rows and tracks."""
        cameras, digests, lengths = (dict(tables[name]) for name in ("file_cameras", "digests", "lengths"))
        stretches = _by_source(tables["stretches"])
        sources = []
        for id_, stored_path, version, stride, next_frame, complete, first_row, end_row, dead in tables["sources"]:
            if dead:
                continue
            path = as_path(stored_path)
            is_video = next_frame > 0
            own_camera = path if is_video else path.parent
            numbers = (first_row or 0) + np.flatnonzero(self._rows["source"][first_row or 0 : end_row or 0] == id_)
            rows = self._rows[numbers]
            self._row_numbers[id_] = numbers
            if not is_video or not len(rows):
                self._tracks[id_] = np.arange(len(rows))
            elif id_ not in self._tracks:
                starts = [frame for (frame,) in stretches[id_]]
                self._tracks[id_] = tracks_of(rows, self._embeddings[numbers], stride, starts)
            times = np.unique(rows["seconds"]).astype(float).round(3)
            source = Source(
                id_,
                path,
                as_path(cameras[stored_path]) if stored_path in cameras else own_camera,
                version,
                stride,
                stored_pixels=is_video and not stretches[id_],
                digest=digests.get(id_),
                is_begun=first_row is not None,
                complete=complete,
                next_frame=next_frame,
                length=round(lengths.get(id_, float(rows["seconds"].max(initial=0))), 3),
                interval=float(np.diff(times).min()) if stride and len(times) > 1 else 0,
                detections=len(rows),
                sightings=len(np.unique(self._tracks[id_])),
            )
            sources.append(source)
        return sources


def _read_tables(folder: Path) -> dict[str, list[Any]]:
    """A table that the catalogue lacks is empty."""
    with reading(folder) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = {name: connection.execute(f'SELECT * FROM "{name}"').fetchall() for name in names}
    return defaultdict(list, tables)


def _by_source(table: list[Any]) -> dict[int, list[Any]]:
    result = defaultdict(list)
    for source, *rest in table:
        result[source].append(tuple(rest))
    return result


def _mapped(file: Path, type_: np.dtype, count: int) -> np.ndarray:
    if not count:
        return np.zeros(0, type_)
    try:
        return np.asarray(np.memmap(file, type_, "r", shape=count))
    except (FileNotFoundError, ValueError) as error:
        raise damaged(file) from error

"""An index that is open for reading: its cameras, its sightings and its model."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from input_pipeline.common.arrays import spread
from input_pipeline.common.errors import InputError
from input_pipeline.media.files import natural_key
from input_pipeline.media.times import as_zone, iso_time, zone_name
from input_pipeline.recorders.names import camera_names
from psjax.index.catalogue import Catalogue, Source, holds_source, read_catalogue
from psjax.index.coverage import omissions
from psjax.index.header import FORMAT_VERSION, PathLike, check_not_being_replaced, damaged, require_header
from psjax.index.observations import Observations, Summary, file_of, read_observations, read_summary
from psjax.index.older.formats import OlderIndex
from psjax.index.older.statistics import backdrop_in, record_for, with_record
from psjax.index.sighting_table import Detection, SightingTable, detections_in

if TYPE_CHECKING:
    from psjax.models.model import Model

Read = TypeVar("Read", bound=Summary)

_MOST_NAMED = 20  # cameras, in a message
_BACKDROPS_OF_CAMERA = 24
_KEPT_FILES = 32  # whose observations stay in memory


class IndexReader:
    """The index as it was when opened. The model is loaded only when it is needed, since that imports JAX.

    Attributes:
        cameras: their paths, in order. A camera's number is its place here.
        camera_names: those that the user gave, or else the shortest ends of the paths that tell them apart.
        camera_of_source: each file's camera, by the file's id.
        zone: in which clock times are shown and read.
    """

    def __init__(self, folder: PathLike, models: "dict[str, Model] | None" = None) -> None:
        """`models` keeps the loaded model, by its stamp, for whoever opens the same index again."""
        self._models = {} if models is None else models
        self.folder = Path(folder).expanduser()
        check_not_being_replaced(self.folder)
        self.header = require_header(self.folder)
        self._older = OlderIndex(self.folder) if self.header.format_version < FORMAT_VERSION else None
        if self._older:
            self.header = self._older.header
        self.catalogue = self._older.catalogue if self._older else read_catalogue(self.folder)
        self.zone = as_zone(zone_name(self.catalogue.settings.time_zone))
        self.observations = functools.lru_cache(_KEPT_FILES)(self._read_observations)
        self.sightings = SightingTable(self.header, self.catalogue, lambda source: self._read(source, read_summary))

        names = names_of_cameras(self.catalogue)
        self.cameras = list(names)
        self.camera_names = list(names.values())
        numbers = {path: number for number, path in enumerate(self.cameras)}
        sources = self.catalogue.sources
        self.camera_of_source = np.full(max(sources, default=0) + 1, -1)
        self.camera_of_source[list(sources)] = [numbers[source.camera] for source in sources.values()]
        self.camera_of_sighting = self.camera_of_source[self.sightings.sources]
        self._camera_models: dict[int | None, Model] = {}

    @functools.cached_property
    def omissions(self) -> list[str]:
        """Lines on footage that the index was given and does not hold."""
        return omissions(self.catalogue)

    @functools.cached_property
    def sources_of_camera(self) -> list[list[Source]]:
        """Each camera's files that are begun: in the order of their starts if all have one, or else of their paths."""
        by_camera = self.catalogue.sources_by_camera()
        result = []
        for camera in self.cameras:
            own = [source for source in by_camera[camera] if source.is_begun]
            if all(source.start is not None for source in own):
                own.sort(key=lambda source: source.start or 0)
            else:
                own.sort(key=lambda source: natural_key(str(source.path)))
            result.append(own)
        return result

    @functools.cached_property
    def file_spans(self) -> np.ndarray:
        """[F, 3] of each begun file's camera, its start on the clock or NaN, and its length; NaN for a still."""
        spans = [
            (camera, self.catalogue.start_of(source), source.length if source.is_video else None)
            for camera, own in enumerate(self.sources_of_camera)
            for source in own
        ]
        return np.array(spans, float).reshape(-1, 3)

    @functools.cached_property
    def backdrops(self) -> list[tuple[int, np.ndarray]]:
        """Pairs of a camera and its view, in a few of its files. Only a model with corrections has a use for them."""
        result = []
        for camera, path in enumerate(self.cameras):
            if record := self.catalogue.camera(path).statistics:
                result.append((camera, backdrop_in(record)))
            elif self.header.per_camera:
                with_people = [source for source in self.sources_of_camera[camera] if source.sightings]
                for source in spread(with_people, _BACKDROPS_OF_CAMERA):
                    if observations := self.observations(source):
                        result.append((camera, observations.backdrop))
        return result

    @functools.cached_property
    def model(self) -> "Model":
        from psjax.index.model_copy import model_of_index

        if self.header.model not in self._models:
            self._models.clear()
            self._models[self.header.model] = model_of_index(self.folder)
        return self._models[self.header.model]

    @functools.cached_property
    def scene_model(self) -> "Model":
        """The model, with the ready detector if it has none."""
        from psjax.models.ready import for_scenes

        return for_scenes(self.model)

    def model_at(self, camera: int | None) -> "Model":
        """The model that embeds a camera's pictures. Only an index of format 1 or 2 had one for each."""
        if camera not in self._camera_models:
            path = None if camera is None else self.cameras[camera]
            self._camera_models[camera] = with_record(self.model, record_for(self.catalogue, path))
        return self._camera_models[camera]

    def camera_named(self, name: PathLike) -> int:
        return camera_number(name, self.cameras, self.camera_names)

    def camera_name_of(self, source: Source) -> str:
        return self.camera_names[self.camera_of_source[source.id]]

    def name_in_camera(self, source: Source) -> str:
        """A file's path below its camera's. It is empty for a video that is a camera by itself."""
        if source.path == source.camera:
            return ""
        if source.path.is_relative_to(source.camera):
            return source.path.relative_to(source.camera).as_posix()
        return source.path.name

    def source(self, number: int) -> Source:
        if number not in self.catalogue.sources:
            raise InputError(f"{self.folder} has no file number {number}.")
        return self.catalogue.sources[number]

    def source_of_sighting(self, sighting: int) -> Source:
        return self.source(int(self.sightings.sources[sighting]))

    def time_of(self, source: Source, seconds: float) -> str | None:
        """The clock time of a moment of a file in ISO 8601, if it has a clock."""
        start = self.catalogue.start_of(source)
        return None if start is None else iso_time(start + seconds, self.zone)

    def rows_of(self, sighting: int) -> np.ndarray:
        """Its detections as ROWs, in the order of time. Only the surest is left if its file has been replaced."""
        observations = self.observations(self.source_of_sighting(sighting))
        if observations is None:
            return self.sightings.records["surest"][[sighting]]
        rows = observations.rows[observations.rows_of(self.sightings.tracks[sighting])]
        return rows[: self.sightings.counts[sighting]]  # a video that is being indexed may have gained more

    def rows_in(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """A file's detections as ROWs [N], frame by frame and the surest first, and each one's sighting [N]."""
        own = self.sightings.of_source(source)
        parts = [self.rows_of(sighting) for sighting in own]
        rows = np.concatenate([self.sightings.records["first"][:0], *parts])
        sightings = np.array(own, int).repeat([len(part) for part in parts])
        order = np.lexsort((-rows["score"], rows["frame"]))
        return rows[order], sightings[order]

    def views_of(self, sighting: int) -> tuple[list[Detection], np.ndarray]:
        """The detections whose embeddings are stored, and those, compact. Its mean stands in if it has no views."""
        table = self.sightings
        has_views = table.records["views"][sighting] > 0
        if has_views and (observations := self.observations(self.source_of_sighting(sighting))):
            own = observations.views_of(table.tracks[sighting])
            return detections_in(observations.rows[observations.view_rows[own]], sighting), observations.views[own]
        return [table.surest(sighting)], table.means[[sighting]]

    def _read_observations(self, source: Source) -> Observations | None:
        return self._read(source, read_observations)

    def _read(self, source: Source, read: Callable[[Path, int], Read]) -> Read | Observations | None:
        """None for a file that shows nobody, or that has been forgotten or replaced since the index was opened."""
        if not source.sightings:
            return None
        if self._older:
            return self._older.observations(source)
        file = file_of(self.folder, source.id)
        try:
            return read(file, self.header.embedding_size)
        except FileNotFoundError as error:
            if holds_source(self.folder, source.id):
                raise damaged(file) from error
            return None


def stored_catalogue(folder: Path) -> Catalogue:
    """That of an index of any format."""
    is_older = require_header(folder).format_version < FORMAT_VERSION
    return OlderIndex(folder).catalogue if is_older else read_catalogue(folder)


def names_of_cameras(catalogue: Catalogue) -> dict[Path, str]:
    """Each camera's path and name, in the order of the paths."""
    paths = sorted({source.camera for source in catalogue.sources.values()}, key=lambda path: natural_key(str(path)))
    given = {path: name for path in paths if (name := catalogue.camera(path).name)}
    taken = set(given.values())
    return {path: given.get(path, str(path) if name in taken else name) for path, name in camera_names(paths).items()}


def camera_number(name: PathLike, paths: Sequence[Path], names: Sequence[str]) -> int:
    """The place of a camera that is given by its name, with or without a video's ending, or by its path."""
    text = os.fspath(name)
    stems = [os.path.splitext(each)[0] for each in names]  # noqa: PTH122
    ends = [path.name for path in paths]
    for known, wanted in ((names, text), (stems, text), (paths, Path(text).resolve()), (ends, text)):
        found = [number for number, each in enumerate(known) if each == wanted]
        if len(found) == 1:
            return found[0]
    choices = list(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        choices.append("...")
    raise InputError(f"The index has no camera {text}. Choose from: {', '.join(choices)}.")

"""An index that is open for reading: its cameras, its sightings and its model."""

import functools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.media.files import natural_key
from psjax.index.catalogue import Source
from psjax.index.sighting_table import SightingTable
from psjax.index.store import IndexStore, PathLike

if TYPE_CHECKING:
    from psjax.models.model import Model

_MOST_NAMED = 20  # cameras, in a message


class IndexReader:
    """The index as it was when opened. The model is loaded only when it is needed, since that imports JAX.

    Attributes:
        cameras: their paths, in order. A camera's number is its place here.
        camera_names: the shortest ends of those paths that tell them apart.
        camera_of_source: each file's camera, by the file's id.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self.store = IndexStore(self.folder)
        self.source = functools.cache(self.store.source)
        path_of_source = self.store.source_cameras()
        paths = sorted(set(path_of_source.values()), key=lambda path: natural_key(os.fsdecode(path)))
        numbers = {path: number for number, path in enumerate(paths)}
        self.cameras = [Path(os.fsdecode(path)) for path in paths]
        self.camera_names = short_names(self.cameras)
        self.camera_of_source = np.full(max(path_of_source, default=0) + 1, -1)
        self.camera_of_source[list(path_of_source)] = [numbers[path] for path in path_of_source.values()]
        self._camera_models: dict[int | None, Model] = {}

    @functools.cached_property
    def sightings(self) -> SightingTable:
        # Read from the model's spec, so that a search by sightings needs no JAX.
        specs = [read_json(file)["model"]["network"] for file in self.folder.glob("model/checkpoints/*/info.json")]
        return SightingTable(self.store, score_weighting=all(spec.get("score_weighting", True) for spec in specs))

    @functools.cached_property
    def camera_of_sighting(self) -> np.ndarray:
        return self.camera_of_source[self.sightings.sources]

    @functools.cached_property
    def model(self) -> "Model":
        from psjax.index.model_copy import model_of_index

        return model_of_index(self.folder)

    @functools.cached_property
    def scene_model(self) -> "Model":
        """The model, with the ready detector if it has none."""
        from psjax.models.ready import for_scenes

        return for_scenes(self.model)

    def model_at(self, camera: int | None) -> "Model":
        """The model with a camera's statistics, or with the pooled ones."""
        from psjax.index.cameras import query_statistics

        if camera not in self._camera_models:
            path = None if camera is None else self.cameras[camera]
            self._camera_models[camera] = self.model.with_statistics(query_statistics(self.store, path))
        return self._camera_models[camera]

    def keep_model_of(self, earlier: "IndexReader") -> None:
        """Takes over the loaded model of the same index as it was before. An index of crops may gain a detector."""
        is_loaded = "model" in vars(earlier)
        if is_loaded and earlier.model.finds_people:
            self.model = earlier.model

    def camera_named(self, name: PathLike) -> int:
        """A camera's number by its name, with or without a video's ending, or by its path."""
        text = os.fspath(name)
        stems = [os.path.splitext(each)[0] for each in self.camera_names]  # noqa: PTH122
        for known, wanted in ((self.camera_names, text), (stems, text), (self.cameras, Path(text).resolve())):
            found = [number for number, each in enumerate(known) if each == wanted]
            if len(found) == 1:
                return found[0]
        choices = self.camera_names[:_MOST_NAMED]
        if len(self.cameras) > _MOST_NAMED:
            choices.append("...")
        raise InputError(f"The index has no camera {text}. Choose from: {', '.join(choices)}.")

    def camera_name_of(self, source: Source) -> str:
        return self.camera_names[self.camera_of_source[source.id]]

    def name_in_camera(self, source: Source) -> str:
        """A file's path below its camera's. It is empty for a video that is a camera by itself."""
        camera = self.cameras[self.camera_of_source[source.id]]
        if source.path == camera:
            return ""
        if source.path.is_relative_to(camera):
            return source.path.relative_to(camera).as_posix()
        return source.path.name

    def source_of_sighting(self, sighting: int) -> Source:
        return self.source(int(self.sightings.sources[sighting]))


def short_names(paths: Sequence[Path]) -> list[str]:
    """For different paths, the fewest last parts of each that no other ends with."""
    uses = Counter(path.parts[-count:] for path in paths for count in range(1, len(path.parts) + 1))

    def shortest(path: Path) -> Path:
        for count in range(1, len(path.parts)):
            if uses[path.parts[-count:]] == 1:
                return Path(*path.parts[-count:])
        return path

    return [shortest(path).as_posix() for path in paths]

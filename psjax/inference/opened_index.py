"""An index that is open for questions. What is worked out for one, and its model, stay for the next."""

import functools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.files import natural_key
from input_pipeline.text import read_json
from psjax.clustering.linkage import linked_groups
from psjax.inference.index_store import IndexStore, PathLike
from psjax.inference.sightings import Sightings
from psjax.inference.strangers import Bars, measure_bars

if TYPE_CHECKING:
    from psjax.models.model import Model

_NAMED = 20  # cameras, in a message


class Index:
    """As it was when opened. Every function that takes an index's folder takes this too.

    Attributes:
        cameras: their paths, in order. A camera's number is its place here.
        camera_names: the shortest ends of those paths that tell them apart.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self.store = IndexStore(self.folder)
        self.source = functools.cache(self.store.source)
        of_source = self.store.source_cameras()
        paths = sorted(set(of_source.values()), key=lambda path: natural_key(os.fsdecode(path)))
        numbers = {path: number for number, path in enumerate(paths)}
        self.cameras = [Path(os.fsdecode(path)) for path in paths]
        self.camera_names = short_names(self.cameras)
        self.camera_of_source = np.full(max(of_source, default=0) + 1, -1)
        self.camera_of_source[list(of_source)] = [numbers[path] for path in of_source.values()]
        self._camera_models: dict[int | None, Model] = {}

    @functools.cached_property
    def sightings(self) -> Sightings:
        # From the model's spec, so that a search by sightings needs no JAX.
        specs = (read_json(file)["model"]["network"] for file in self.folder.glob("model/checkpoints/*/info.json"))
        return Sightings(self.store, all(spec.get("score_weighting", True) for spec in specs))

    @functools.cached_property
    def camera_of_sighting(self) -> np.ndarray:
        return self.camera_of_source[self.sightings.sources]

    @functools.cached_property
    def bars(self) -> Bars:
        return measure_bars(self.sightings, self.camera_of_sighting)

    @functools.cached_property
    def person_of_sighting(self) -> np.ndarray:
        """[S], from 1 for the person with the most detections."""
        sightings = self.sightings
        groups = linked_groups(
            sightings.looks, sightings.counts, sightings.side_by_side, self.bars.usual, self.bars.join
        )
        return 1 + np.argsort(np.argsort(-np.bincount(groups, sightings.counts), kind="stable"))[groups]

    @functools.cached_property
    def model(self) -> "Model":
        from psjax.inference.index_model import model_of_index

        return model_of_index(self.folder)

    @functools.cached_property
    def finder(self) -> "Model":
        """The model, with the ready detector if it has none."""
        from psjax.models.ready import for_scenes

        return for_scenes(self.model)

    def model_at(self, camera: int | None) -> "Model":
        """With a camera's statistics, or the pooled ones."""
        from psjax.inference.index_cameras import query_statistics

        if camera not in self._camera_models:
            statistics = query_statistics(self.store, None if camera is None else self.cameras[camera])
            self._camera_models[camera] = self.model.with_statistics(statistics)
        return self._camera_models[camera]

    def keep_model_of(self, earlier: "Index") -> None:
        """Of the same index as it was before, so that it is not loaded again. An index of crops may gain a detector."""
        if "model" in vars(earlier) and earlier.model.finds_people:
            self.model = earlier.model

    def camera_named(self, name: PathLike) -> int:
        """By its name, with or without a video's ending, or by its path."""
        text, stems = os.fspath(name), [os.path.splitext(each)[0] for each in self.camera_names]  # noqa: PTH122
        for known, wanted in ((self.camera_names, text), (stems, text), (self.cameras, Path(text).resolve())):
            if len(found := [number for number, each in enumerate(known) if each == wanted]) == 1:
                return found[0]
        names = ", ".join(self.camera_names[:_NAMED] + ["..."] * (len(self.cameras) > _NAMED))
        raise InputError(f"The index has no camera {text}. Choose from: {names}.")


IndexLike = PathLike | Index


def as_index(index: IndexLike) -> Index:
    return index if isinstance(index, Index) else Index(index)


def short_names(paths: Sequence[Path]) -> list[str]:
    """For different paths, the fewest last parts of each that no other ends with."""
    ends = Counter(path.parts[-count:] for path in paths for count in range(1, len(path.parts) + 1))
    return [
        next((Path(*path.parts[-n:]) for n in range(1, len(path.parts)) if ends[path.parts[-n:]] == 1), path).as_posix()
        for path in paths
    ]

"""An index's cameras, for a model that gives each one statistics of its own.

A camera is measured on its first files in name order, before any of them is embedded. If later footage changes what it
is to use, its files are embedded again. So the order in which footage is added makes no difference.
"""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
from flax import serialization, traverse_util

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.media.files import natural_key
from psjax.index.catalogue import Source
from psjax.index.store import IndexStore
from psjax.models.cameras import MIN_PEOPLE, pooled_statistics, statistics_to_use, telling_images
from psjax.models.model import Model
from psjax.models.statistics import Measurement
from psjax.networks.conversion import Variables

_VIEW_SIZE = (24, 16)  # a camera's view is a grey picture of this width and height
_VIEWED = 16  # frames, of which the view is the median
_SAME_VIEW = 0.95  # a correlation
_UNHIDDEN = 0.75  # the share of a view over which it is taken

log = logging.getLogger(__name__)


def measure_cameras(store: IndexStore, model_for: Callable[[Source], Model]) -> dict[Path, Variables]:
    """Brings every camera up to date, restarts the files that must be, and returns each file's statistics.

    Args:
        model_for: the model that reads a file: for scenes, or for crops.
    """
    sources = store.sources_by_camera()
    records = _records(store)
    # Statistics cannot change under embeddings whose footage is gone.
    frozen = {camera for camera, own in sources.items() if camera in records and not all(map(_is_at_hand, own))}
    before = {camera: _used(record) for camera, record in records.items()}
    waiting = [camera for camera, own in sources.items() if not all(source.complete for source in own)]
    for camera in progress([camera for camera in waiting if camera not in frozen], "Measuring cameras"):
        records[camera] = _measured(sources[camera], model_for)
    for camera, statistics in statistics_to_use(_measurements(records)).items():
        record = records[camera]
        if camera in sources and camera not in frozen:
            begun = [source for source in sources[camera] if source.is_begun]
            if begun and not _same(before[camera], statistics):
                log.info("%s has new statistics, so its %d indexed files are embedded again.", camera, len(begun))
                for source in begun:
                    store.begin_source(source.path, source.version, source.stride)
            record["used"] = None if record["people"] >= MIN_PEOPLE else statistics
        store.set_camera_record(camera, serialization.msgpack_serialize(record))
    return {source.path: _used(records[camera]) for camera, own in sources.items() for source in own}


def camera_showing(store: IndexStore, scene: np.ndarray) -> Path | None:
    """The measured camera whose view this is, if any."""
    view = _view(scene)
    views = {camera: record["view"] for camera, record in _records(store).items() if record["view"].size}
    correlations = {camera: _correlation(view, other) for camera, other in views.items()}
    best = max(correlations, key=lambda camera: correlations[camera], default=None)
    return best if best and correlations[best] >= _SAME_VIEW else None


def query_statistics(store: IndexStore, camera: Path | None) -> Variables:
    """The camera's, or the pooled ones for a picture from nowhere known."""
    records = _records(store)
    return _used(records[camera]) if camera in records else pooled_statistics(_measurements(records).values())


def renew_view(store: IndexStore, camera: Path, sources: Iterable[Source]) -> None:
    """Takes a camera's view, which is a tiny picture, from these of its files alone."""
    if record := _records(store).get(camera):
        images = itertools.islice(_images(source for source in sources if source.is_at_hand), _VIEWED)
        record["view"] = _usual_view(list(map(_view, images)))
        store.set_camera_record(camera, serialization.msgpack_serialize(record))


def _measured(sources: Iterable[Source], model_for: Callable[[Source], Model]) -> dict:
    """A camera's record: its own statistics, the people that they come from, and its view."""
    in_order = sorted(sources, key=lambda source: natural_key(str(source.path)))
    model = model_for(in_order[0])
    images = _images(source for source in in_order if model_for(source) is model)
    views: list[np.ndarray] = []
    measurement = model.measure(_noting_views(images, views))
    return {"own": measurement.statistics, "people": measurement.people, "view": _usual_view(views)}


def _records(store: IndexStore) -> dict[Path, dict]:
    return {camera: serialization.msgpack_restore(record) for camera, record in store.camera_records().items()}


def _measurements(records: Mapping[Path, dict]) -> dict[Path, Measurement]:
    return {camera: Measurement(records[camera]["own"], records[camera]["people"]) for camera in sorted(records)}


def _used(record: dict) -> Variables:
    return record["own"] if record["used"] is None else record["used"]


def _is_at_hand(source: Source) -> bool:
    return not source.is_begun or source.is_at_hand


def _images(sources: Iterable[Source]) -> Iterator[np.ndarray]:
    for source in sources:
        with contextlib.suppress(InputError):  # it is named when its turn to be indexed comes
            yield from telling_images(source.path, source.stride)


def _noting_views(images: Iterator[np.ndarray], views: list[np.ndarray]) -> Iterator[np.ndarray]:
    for image in images:
        views.append(_view(image))
        yield image


def _view(image: np.ndarray) -> np.ndarray:
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), _VIEW_SIZE, interpolation=cv2.INTER_AREA).ravel()


def _usual_view(views: list[np.ndarray]) -> np.ndarray:
    return np.median(views[:_VIEWED], 0) if views else np.zeros(0)


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's r over the three quarters of the pixels whose a - b is nearest its median. People hide the rest."""
    difference = a.astype(float) - b
    kept = np.argsort(np.abs(difference - np.median(difference)))[: int(_UNHIDDEN * len(a))]
    a, b = a[kept] - a[kept].mean(), b[kept] - b[kept].mean()
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-6))


def _same(a: Variables, b: Variables) -> bool:
    """To within the rounding of another machine."""
    first, second = traverse_util.flatten_dict(a), traverse_util.flatten_dict(b)
    return first.keys() == second.keys() and all(np.allclose(first[path], second[path], 1e-4, 1e-5) for path in first)

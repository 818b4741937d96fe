"""What a search asks: views of a person, sightings to be like or unlike, and where and when to look."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.errors import InputError
from input_pipeline.media.times import as_seconds
from psjax.index.reader import IndexReader
from psjax.index.store import PathLike
from psjax.matching.views import EmbeddedView, View, embed_view

Time = str | float | None


@dataclasses.dataclass(frozen=True, eq=False)
class Query:
    """A search's arguments, checked, with sightings and cameras by their numbers."""

    views: list[EmbeddedView]
    embeddings: np.ndarray  # [K, E]
    like: list[int]
    unlike: list[int]
    cameras: list[int]  # those that are searched
    start: float | None
    end: float | None


def checked_query(
    index: IndexReader,
    *,
    views: Sequence[View | EmbeddedView],
    embeddings: Any,
    like: Sequence[str],
    unlike: Sequence[str],
    cameras: Sequence[PathLike],
    start: Time,
    end: Time,
    other_cameras: bool,
) -> Query:
    """From the arguments of `search`. The views are embedded last, since that loads the model."""
    liked = _sighting_numbers(index, like)
    unliked = _sighting_numbers(index, unlike)
    if both := set(liked) & set(unliked):
        raise InputError(f"{index.sightings.id_of(min(both))} is given as both like and unlike. Choose one.")
    first = None if start is None else as_seconds(start)
    last = None if end is None else as_seconds(end)
    if first is not None and last is not None and first > last:
        raise InputError(f"The time to search from, {start}, is after the time to search to, {end}. Swap them.")
    searched = {index.camera_named(name) for name in _as_list(cameras)} or set(range(len(index.cameras)))
    vectors = _unit_embeddings(embeddings, index.sightings.embeddings.shape[1])
    if not (len(views) or len(vectors) or liked):
        raise InputError("Say whom to search for: give a --query, or a sighting's id as --like.")
    embedded = [view if isinstance(view, EmbeddedView) else embed_view(index, view) for view in views]
    if other_cameras:
        searched -= _own_cameras(index, embedded, liked)
    return Query(embedded, vectors, liked, unliked, sorted(searched), first, last)


def _as_list(values: Any) -> list[Any]:
    """One name or path may stand for a list of it."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _sighting_numbers(index: IndexReader, ids: Sequence[str]) -> list[int]:
    return list(dict.fromkeys(index.sightings.with_id(name) for name in _as_list(ids)))


def _unit_embeddings(embeddings: Any, size: int) -> np.ndarray:
    if embeddings is None:
        return np.zeros((0, size), np.float32)
    vectors = np.atleast_2d(np.asarray(embeddings, np.float32))
    if vectors.shape[1:] != (size,) or not np.isfinite(vectors).all() or not vectors.any(1).all():
        raise InputError(
            f"Embeddings must be finite, not zero, and [{size}] or [K, {size}]; got shape {vectors.shape}. Make them "
            "with the index's own model."
        )
    return unit_rows(vectors)


def _own_cameras(index: IndexReader, views: Sequence[EmbeddedView], liked: Sequence[int]) -> set[int]:
    """The cameras of the views or, without views, that of the first liked sighting."""
    if views:
        cameras = {view.camera for view in views if view.camera is not None}
    else:
        cameras = {int(index.camera_of_sighting[sighting]) for sighting in liked[:1]}
    if not cameras:
        raise InputError("The query comes from none of the index's cameras that is known. Name the cameras to search.")
    return cameras

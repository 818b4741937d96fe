"""What a search asks: views of a person, sightings to be like or unlike, and where and when to look."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.errors import InputError
from psjax.index.header import PathLike
from psjax.matching.opened_index import Index
from psjax.matching.periods import Period, Time, period_of
from psjax.matching.views import EmbeddedView, View, embed_view


@dataclasses.dataclass(frozen=True, eq=False)
class Query:
    """A search's arguments, checked, with sightings and cameras by their numbers."""

    views: list[EmbeddedView]
    embeddings: np.ndarray  # [K, E]
    like: list[int]
    unlike: list[int]
    cameras: list[int]  # those that are searched
    period: Period | None


def checked_query(
    index: Index,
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
    searched = {index.camera_named(name) for name in _as_list(cameras)} or set(range(len(index.cameras)))
    vectors = _unit_embeddings(embeddings, index.sightings.embedding_size)
    if not (len(views) or len(vectors) or liked):
        raise InputError("Say whom to search for: give a --query, or a sighting's id as --like.")
    period = period_of(index, sorted(searched), start, end)
    if len(vectors):
        vectors = index.corrected.given(vectors)
    embedded = [view if isinstance(view, EmbeddedView) else embed_view(index, view) for view in views]
    if other_cameras:
        searched -= _own_cameras(index, embedded, liked)
    return Query(embedded, vectors, liked, unliked, sorted(searched), period)


def _as_list(values: Any) -> list[Any]:
    """One name or path may stand for a list of it."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _sighting_numbers(index: Index, ids: Sequence[str]) -> list[int]:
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


def _own_cameras(index: Index, views: Sequence[EmbeddedView], liked: Sequence[int]) -> set[int]:
    """The cameras of the views or, without views, that of the first liked sighting."""
    if views:
        cameras = {view.camera for view in views if view.camera is not None}
    else:
        cameras = {int(index.camera_of_sighting[sighting]) for sighting in liked[:1]}
    if not cameras:
        raise InputError("The query comes from none of the index's cameras that is known. Name the cameras to search.")
    return cameras

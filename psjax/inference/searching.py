"""Searching an index."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from input_pipeline.common.errors import InputError
from psjax.index.coverage import warn_of
from psjax.index.header import PathLike
from psjax.matching.opened_index import Index, IndexLike, as_index
from psjax.matching.queries import checked_query
from psjax.matching.ranking import Hit, Hits, best_hits, verdict
from psjax.matching.views import EmbeddedView, View

if TYPE_CHECKING:
    from psjax.models.model import ImageLike

__all__ = ["Hit", "Hits", "Index", "View", "search", "verdict"]  # `search`, with what it takes and gives


def search(
    index: IndexLike,
    image: "ImageLike | None" = None,
    box: Any = None,
    top: int = 10,
    *,
    at: str | float | None = None,
    person: int | None = None,
    crop: bool = False,
    views: Sequence[View | EmbeddedView] = (),
    embeddings: Any = None,
    like: Sequence[str] = (),
    unlike: Sequence[str] = (),
    cameras: Sequence[PathLike] = (),
    start: str | float | None = None,
    end: str | float | None = None,
    other_cameras: bool = False,
) -> Hits:
    """The sightings that are most like one person. It logs a warning for footage that the index was given and lacks.

    Args:
        image, box, at, person, crop: one `View` of the person.
        views: more of them.
        embeddings: [E] or [K, E], from the index's model.
        like: ids of sightings that are the person. They, and whoever was seen beside them, are not among the hits.
        unlike: ids of sightings that are not. Those that are more like them than like the query sink.
        cameras, start, end: search only there and then. A time is on the clock, as in "2024-03-01 23:59:50", or
            counts from each video's start, as in 7.5.
        other_cameras: leave out the cameras that the views come from, or without views that of the first `like`.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    if image is not None:
        views = [View(image, box, at, person, crop), *views]
    elif box is not None or at is not None or person is not None or crop:
        raise InputError("A box, a time or a person's number needs an image or a video. Give one as the query.")
    index = as_index(index)
    query = checked_query(
        index,
        views=views,
        embeddings=embeddings,
        like=like,
        unlike=unlike,
        cameras=cameras,
        start=start,
        end=end,
        other_cameras=other_cameras,
    )
    warn_of(index.omissions)
    return best_hits(index, query, top)

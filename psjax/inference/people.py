"""Who is in an index."""

from input_pipeline.common.errors import InputError
from psjax.index.coverage import warn_of
from psjax.matching.grouping import Person, numbered_people
from psjax.matching.opened_index import IndexLike, as_index


def people(index: IndexLike, top: int | None = None) -> list[Person]:
    """The most seen first. Every sighting is in exactly one. It logs a warning for footage that the index lacks."""
    if top is not None and top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    index = as_index(index)
    warn_of(index.omissions)
    return numbered_people(index, 1, top or len(index.sightings))

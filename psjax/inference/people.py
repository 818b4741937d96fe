"""Who is in an index: its sightings, grouped into likely people across cameras."""

import dataclasses
import itertools
import logging

import numpy as np

from input_pipeline.errors import InputError
from psjax.inference.coverage import omissions
from psjax.inference.opened_index import Index, IndexLike, as_index
from psjax.inference.places import Sighting, described

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Person:
    id: int  # from 1 for the most seen; it may change when the index does
    detections: int
    cameras: list[str]
    sightings: list[Sighting]  # by camera, file and time, each shown by its surest detection


def people(index: IndexLike, top: int | None = None) -> list[Person]:
    """The most seen first. Every sighting is in exactly one. It logs a warning for footage that the index lacks."""
    if top is not None and top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    index = as_index(index)
    for line in omissions(index.store):
        log.warning("%s", line)
    return numbered_people(index, 1, top or len(index.sightings))


def numbered_people(index: Index, first: int, count: int) -> list[Person]:
    """Up to `count`, from the one with the id `first`."""
    ids = index.person_of_sighting
    chosen = np.flatnonzero((ids >= first) & (ids < first + count))
    chosen = chosen[np.lexsort((index.camera_of_sighting[chosen], ids[chosen]))]
    pairs = zip(ids[chosen].tolist(), described(index, index.sightings.surest_rows[chosen]), strict=True)
    result = []
    for number, group in itertools.groupby(pairs, lambda pair: pair[0]):
        own = [sighting for _, sighting in group]
        cameras = list(dict.fromkeys(sighting.camera for sighting in own))
        result.append(Person(number, sum(sighting.detections for sighting in own), cameras, own))
    return result


def telling_sightings(person: Person, count: int) -> list[Sighting]:
    """The longest of each camera in turn."""
    longest = sorted(person.sightings, key=lambda sighting: -sighting.detections)
    turns = itertools.zip_longest(
        *([s for s in longest if s.camera == name] for name in dict.fromkeys(s.camera for s in longest))
    )
    return list(itertools.islice(filter(None, itertools.chain.from_iterable(turns)), count))

"""An index's sightings, grouped into likely people across cameras."""

import dataclasses
import itertools
from collections import defaultdict

import numpy as np

from psjax.index.sighting_table import detections_in
from psjax.matching.opened_index import Index
from psjax.matching.sightings import Sighting, sightings_at


@dataclasses.dataclass(frozen=True)
class Person:
    id: int  # from 1 for the most seen; it may change when the index does
    detections: int
    cameras: list[str]
    sightings: list[Sighting]  # by camera and time, each shown by its surest detection


def numbered_people(index: Index, first: int, count: int) -> list[Person]:
    """Up to `count` people, from the one with the id `first`."""
    ids = index.person_of_sighting
    chosen = np.flatnonzero((ids >= first) & (ids < first + count))
    chosen = chosen[np.lexsort((index.sightings.start_times[chosen], index.camera_of_sighting[chosen], ids[chosen]))]
    by_person = defaultdict(list)
    shown = sightings_at(index, detections_in(index.sightings.records["surest"][chosen], chosen))
    for person, sighting in zip(ids[chosen].tolist(), shown, strict=True):
        by_person[person].append(sighting)
    return [
        Person(
            id=person,
            detections=sum(sighting.detections for sighting in sightings),
            cameras=list(dict.fromkeys(sighting.camera for sighting in sightings)),
            sightings=sightings,
        )
        for person, sightings in by_person.items()
    ]


def longest_sightings(person: Person, count: int) -> list[Sighting]:
    """Up to `count`: the longest of each camera, then the second longest of each, and so on."""
    by_camera = defaultdict(list)
    for sighting in sorted(person.sightings, key=lambda sighting: -sighting.detections):
        by_camera[sighting.camera].append(sighting)
    turns = itertools.zip_longest(*by_camera.values())
    return [sighting for turn in turns for sighting in turn if sighting is not None][:count]

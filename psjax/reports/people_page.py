"""The report of an index's people."""

from collections.abc import Sequence
from typing import NamedTuple

from psjax.matching.grouping import Person, longest_sightings
from psjax.matching.opened_index import Index
from psjax.reports.pictures import Shot, shots_of, strip
from psjax.reports.rendering import render
from psjax.reports.timelines import Timelines, timelines

_CROPS_OF_A_PERSON = 10


class _Card(NamedTuple):
    person: Person
    longest: str  # the id of a sighting
    shots: list[Shot]
    cameras: Timelines


def people_page(index: Index, people: Sequence[Person]) -> bytes:
    table = index.sightings
    shown = [longest_sightings(person, _CROPS_OF_A_PERSON) for person in people]
    surest = [[table.surest(table.with_id(seen.id)) for seen in sightings] for sightings in shown]
    shots = shots_of(index, (detection for own in surest for detection in own))
    cards = []
    for person, longest, own in zip(people, shown, surest, strict=True):
        cameras = timelines(index, [table.with_id(seen.id) for seen in person.sightings], cameras=())
        cards.append(_Card(person, longest[0].id, strip(shots, own), cameras))
    return render("people.html", cards=cards, total=index.people_count, notes=index.omissions)

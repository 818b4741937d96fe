"""Which of a labelling tool's categories mark people."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from input_pipeline.common.errors import InputError

K = TypeVar("K")

_ANYONE = re.compile(r"(person|pedestrian|people|human)s?")
_SOMEONE = re.compile(r"(?:person|pedestrian|human|id)(?:[ _#-]*(\d+)|[ _#-]+([a-z]))")


def people_categories(names: Mapping[K, str], used: Collection[K], file: Path, notes: list[str]) -> dict[K, str | None]:
    """The categories of people, each with the individual that it stands for, if any. A lone category is people."""
    people: dict[K, str | None] = {}
    for key, name in names.items():
        if someone := _SOMEONE.fullmatch(name.strip().lower()):
            people[key] = someone[1] or someone[2]
        elif len(names) == 1 or _ANYONE.fullmatch(name.strip().lower()):
            people[key] = None
    if used and not people.keys() & used:
        raise InputError(
            f"{file}: no box is of a category named person; they are of {listed(names[key] for key in used)}. "
            "Rename to person every category that marks people. If a category is one individual, name them "
            "person 1, person 2 and so on, which gives their identities."
        )
    if others := [names[key] for key in used if key not in people]:
        notes.append(f"not taken for people: {listed(others)}")
    elif len(names) == 1 and not any(people.values()) and not _ANYONE.fullmatch(listed(names.values()).lower()):
        notes.append(f"taken for people: {listed(names.values())}, the only category")
    return people


def listed(names: Iterable[str], most: int = 6) -> str:
    """Some names, for a message."""
    ordered = sorted(set(names))
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if len(ordered) > most else "")

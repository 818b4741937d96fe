"""Telling a dataset's splits by the names of its files and folders."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from input_pipeline.common.errors import InputError

_SPELLINGS = {"train": "train|training", "test": "test|testing", "val": "val|valid|validation"}
# The parts that may serve as each split, the best first.
PARTS = {"train": ("train",), "test": ("test", "val")}


class MissingSplitError(InputError):
    """A dataset has splits, but not the one asked for."""


def part_of_folder(name: str) -> str | None:
    """The part that a name such as Train, valid or val2017 stands for."""
    return next((part for part, words in _SPELLINGS.items() if re.fullmatch(rf"({words})(\d{{4}})?", name, re.I)), None)


def part_of_file(stem: str) -> str | None:
    """The one part that a word of the name stands for, as in instances_val2017."""
    parts = {part_of_folder(word) for word in re.findall(r"[a-z]+", stem.lower())} - {None}
    return parts.pop() if len(parts) == 1 else None


def by_part(paths: Iterable[Path], part_of: Callable[[Path], str | None]) -> dict[str, list[Path]]:
    """The paths that belong to a part."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        if part := part_of(path):
            found.setdefault(part, []).append(path)
    return found

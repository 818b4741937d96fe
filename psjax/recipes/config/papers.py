"""How a paper's tables are described: each row is a variant of a config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Variant = Mapping[str, Any]  # dotted field -> value


class Benchmark(NamedTuple):
    """The kinds of dataset that a column of a paper was trained and scored on."""

    sources: tuple[str, ...]  # sorted
    test: str

    def __str__(self) -> str:
        return f"{' + '.join(self.sources)} to {self.test}"


class Table(NamedTuple):
    """A table of a paper.

    Attributes:
        rows: each row's variants, joined by commas, with the paper's mAP in each column.
        source_counts: how many labelled sets its definition allows; empty for any number.
    """

    title: str
    columns: tuple[Benchmark, ...]
    rows: Mapping[str, tuple[float, ...]]
    source_counts: tuple[int, ...] = ()

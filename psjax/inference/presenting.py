"""Hits as text for people."""

from collections.abc import Sequence

from input_pipeline.media.damage import clock
from input_pipeline.text import printable
from psjax.inference.searching import Hit


def when(hit: Hit) -> str:
    if hit.seconds is None or hit.start_seconds is None or hit.end_seconds is None:
        return "still"
    return f"{clock(hit.seconds)} (frame {hit.frame}), seen {clock(hit.start_seconds)}-{clock(hit.end_seconds)}"


def box_text(hit: Hit) -> str:
    return ",".join(f"{value:.0f}" for value in hit.box)


def table(hits: Sequence[Hit]) -> str:
    rows = [("#", "similarity", "time", "box", "source")]
    rows += [
        (str(i), f"{hit.similarity:.3f}", when(hit), box_text(hit), printable(hit.source))
        for i, hit in enumerate(hits, 1)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row[:-1], widths)) + "  " + row[-1] for row in rows)

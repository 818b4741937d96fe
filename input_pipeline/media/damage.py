"""What reading a video found damaged or missing."""

import math

from input_pipeline.media.times import clock

_JOINED_WITHIN = 0.5  # seconds


class Damage:
    """The record of one pass. Packets are known by their serial numbers in the file's order.

    Intact files too have gaps in their times and packets that give no picture. Either is a loss only beside a fault.
    """

    def __init__(self) -> None:
        self.last_fault = -1  # the last packet at which anything was wrong
        self.holes: set[int] = set()  # packets just before which others may be missing
        self._spans: list[tuple[float, float]] = []

    def fault_at(self, serial: int) -> None:
        self.last_fault = max(self.last_fault, serial)

    def add(self, start: float, end: float) -> None:
        self._spans.append((max(start, 0), max(end, 0)))

    def spans(self) -> list[tuple[float, float]]:
        """From when to when, in seconds and in order, with close neighbours joined. An unknown end is infinite."""
        joined: list[tuple[float, float]] = []
        for start, end in sorted(self._spans):
            if joined and start <= joined[-1][1] + _JOINED_WITHIN:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        return joined

    def __str__(self) -> str:
        return ", ".join(_span_text(start, end) for start, end in self.spans())


def _span_text(start: float, end: float) -> str:
    """Rounded outwards."""
    first = clock(math.floor(round(start * 10, 3)) / 10)
    return f"{first} and after" if math.isinf(end) else f"{first}-{clock(math.ceil(round(end * 10, 3)) / 10)}"

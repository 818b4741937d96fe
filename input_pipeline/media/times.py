"""Times in a video, as text and back."""

import re

from input_pipeline.common.errors import InputError


def clock(seconds: float, decimals: int = 1) -> str:
    """m:ss.s, or h:mm:ss.s."""
    minutes, rest = divmod(round(seconds * 10**decimals), 60 * 10**decimals)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else f"{minutes}"
    return f"{start}:{rest / 10**decimals:0{3 + decimals if decimals else 2}.{decimals}f}"


def span(start: float | None, end: float | None) -> str:
    """From one time to another. An image has no times."""
    if start is None or end is None:
        return "still"
    return clock(start) if start == end else f"{clock(start)}-{clock(end)}"


def as_seconds(time: str | float) -> float:
    """From a number of seconds, or from what `clock` writes."""
    text = time.strip() if isinstance(time, str) else f"{time:.6f}"
    if not re.fullmatch(r"[0-9]{1,9}(:[0-5][0-9]){0,2}(\.[0-9]+)?", text):
        raise InputError(f"{time!r} is not a time. Give seconds from the video's start, m:ss or h:mm:ss, as in 0:07.5.")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))

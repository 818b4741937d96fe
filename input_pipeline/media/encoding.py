"""Writing a video."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import IO, Any

import numpy as np

_TICK = Fraction(1, 1000)


@contextlib.contextmanager
def video_writer(file: IO[bytes], comment: str) -> Iterator[Callable[[float, np.ndarray], None]]:
    """A function that adds an image at a time, to H.264 in MP4 of the first one's size. The comment ends the file."""
    import av

    with av.open(file, "w", "mp4") as container:
        container.metadata["comment"] = comment
        stream: Any = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        stream.time_base = codec.time_base = _TICK
        last = -1

        def add(seconds: float, image: np.ndarray) -> None:
            nonlocal last
            if last < 0:
                codec.height, codec.width = (side + side % 2 for side in image.shape[:2])
            frame = av.VideoFrame.from_ndarray(image)
            last = max(round(seconds / _TICK), last + 1)
            frame.pts, frame.time_base = last, _TICK
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())

"""What passes between the process that writes an index and whoever reads a file for it."""

from pathlib import Path
from typing import NamedTuple

from psjax.index.catalogue import Source
from psjax.index.observations import Observations


class Job(NamedTuple):
    source: Source
    so_far: Observations | None = None  # of a video whose indexing was interrupted
    box_file: Path | None = None  # with its boxes, in place of the detector's
    statistics: bytes | None = None  # only in an index that began in format 1 or 2


class Result(NamedTuple):
    source: Source  # with how far indexing has come
    observations: Observations | None  # all so far; None for nobody
    frames: int  # since the job's result before this one
    is_last: bool = True
    problem: str | None = None

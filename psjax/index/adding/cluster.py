"""Having files read by the workers of a Dask cluster. They must see the footage and the index under the same paths."""

import contextlib
import functools
import itertools
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import is_video
from psjax.index.adding.jobs import Job, Result
from psjax.index.header import read_header, require_header

if TYPE_CHECKING:
    from psjax.models.model import Model

_CONNECT_SECONDS = 10
_STILLS_IN_TASK = 64
_TASKS_AHEAD = 1024  # that the scheduler has at a time

_loading = threading.Lock()

log = logging.getLogger(__name__)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A Dask client. The address may also be a scheduler file."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'psjax[dask]'") from error
    where = {"scheduler_file": address} if Path(address).is_file() else {"address": address}
    try:
        client = distributed.Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give the address "
            "that it prints."
        ) from error
    with client:
        yield client


def observed_on(client: Any, index: Path, jobs: Sequence[Job]) -> Iterator[Result]:
    """A result for each job, in any order. Dask gives the task of a lost worker to another."""
    import distributed

    if jobs and not client.nthreads():
        log.warning("The scheduler has no worker yet. Waiting for one.")
    stamp = require_header(index).model
    tasks = _tasks(jobs)
    running = {}
    finished = distributed.as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for task in itertools.islice(tasks, count):
            future = client.submit(_observe, index.resolve(), stamp, task, pure=False)
            running[future.key] = task
            finished.add(future)

    submit(_TASKS_AHEAD)
    for future in finished:
        task = running.pop(future.key)
        try:
            yield from future.result()
        except distributed.KilledWorker:
            for job in task:
                problem = f"{job.source.path}: every worker that tried it was lost. Give them more memory, and repeat."
                yield Result(job.source, job.so_far, 0, problem=problem)
        except distributed.CancelledError as error:
            raise InputError("The Dask scheduler was lost. What was indexed is intact: run it again.") from error
        future.release()
        submit(1)


def _tasks(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    for are_videos, group in itertools.groupby(jobs, lambda job: is_video(job.source.path)):
        own = list(group)
        size = 1 if are_videos else _STILLS_IN_TASK
        for start in range(0, len(own), size):
            yield own[start : start + size]


def _observe(index: Path, stamp: str, jobs: list[Job]) -> list[Result]:
    """On a worker."""
    with _loading:
        model = _model_of(index, stamp)
    from psjax.index.adding.observing import observed

    return list(observed(model, jobs, in_parts=False))


@functools.lru_cache(1)
def _model_of(index: Path, stamp: str) -> "Model":
    header = read_header(index)
    if header is None or header.model != stamp:
        raise InputError(f"A worker does not see {index}. Put the index and the footage on a shared disk.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that workers can share a GPU
    from psjax.index.model_copy import model_of_index

    return model_of_index(index)

"""Overlapping slow, GIL-free work (decoding, BRISQUE) with its consumer, in bounded memory."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")


def usual_workers() -> int:
    return min(os.cpu_count() or 1, 32)


def ordered_map(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map` on threads, a few items ahead of the consumer."""
    workers = workers or usual_workers()
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetched(items: Iterable[T]) -> Iterator[T]:
    """Yields `items`, producing the next ones on a thread meanwhile."""
    iterator: Iterator[Any] = iter(items)
    end: Any = object()
    for item in ordered_map(lambda _: next(iterator, end), itertools.count(), workers=1):
        if item is end:
            return
        yield item


def progress(items: Iterable[T] | None, label: str, total: int | None = None, **options: Any) -> tqdm:
    """A progress bar on standard error, shown on terminals."""
    return tqdm(items, desc=label, total=total, disable=None, leave=False, dynamic_ncols=True, **options)

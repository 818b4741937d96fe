"""Changing an index without indexing: following moved footage, forgetting footage, and storing the newest format."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.common.writing import locked
from input_pipeline.media.footage_files import find_files
from psjax.index.forgetting import Forgotten, forget_under
from psjax.index.header import require_header, stamp_as_current
from psjax.index.moves import follow_moves, store_missing_digests
from psjax.index.sighting_table import store_missing_tracks
from psjax.index.store import IndexStore, PathLike, explaining_failed_writes


def upgrade(index: PathLike) -> None:
    """Stores what an index of format 1 lacks: its tracks, which need no footage, and the digests of files at hand."""
    with _changing(index):
        pass


def relocate(index: PathLike, places: Sequence[PathLike]) -> tuple[int, list[str]]:
    """Finds indexed files again among images, videos and folders. Returns how many moved, and those still missing."""
    _, cameras = find_files([Path(place).expanduser() for place in places])
    with _changing(index) as store:
        moved = follow_moves(store, cameras, by_name=True)
        return moved, [str(source.path) for source in store.sources() if not source.is_at_hand]


def forget(index: PathLike, sources: Sequence[PathLike]) -> Forgotten:
    """Removes files, or all under folders, from the index and from the cache. The footage itself is not touched."""
    with _changing(index) as store:
        return forget_under(store, [Path(source).expanduser().resolve() for source in sources])


@contextlib.contextmanager
def _changing(index: PathLike) -> Iterator[IndexStore]:
    """The index, locked. It is left in the newest format."""
    folder = Path(index).expanduser()
    require_header(folder)
    with explaining_failed_writes(folder), locked(folder), IndexStore(folder) as store:
        yield store
        stamp_as_current(folder)
        store_missing_tracks(store)
        store_missing_digests(store)
        store.commit()

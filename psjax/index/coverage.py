"""What an index was given and does not hold. Without this, a search with no hit would seem to mean nobody was there."""

import logging

from psjax.index.catalogue import Source, file_version
from psjax.index.store import IndexStore

_MOST_NAMED = 10  # of each kind

log = logging.getLogger(__name__)


def omissions(store: IndexStore) -> list[str]:
    """Lines for the user; none if the index is whole."""
    problems = store.problems()
    waiting = [_waiting_line(source) for source in store.unfinished_sources() if source.path not in problems]
    changed = [
        f"{source.path}: changed since it was indexed." for source in store.finished_videos() if _changed(source)
    ]
    return [
        *_listed(waiting + changed, "not wholly indexed yet. Wait for `psjax index`, or run it again"),
        *_listed(list(problems.values()), "not wholly readable"),
    ]


def warn_of_omissions(store: IndexStore) -> None:
    for line in omissions(store):
        log.warning("%s", line)


def _waiting_line(source: Source) -> str:
    if source.is_video:
        return f"{source.path}: not indexed yet from frame {source.next_frame:,} on."
    return f"{source.path}: not indexed yet."


def _changed(source: Source) -> bool:
    """A recording may have grown. One that has been removed is still wholly in the index."""
    try:
        return file_version(source.path) != source.version
    except OSError:
        return False


def _listed(lines: list[str], state: str) -> list[str]:
    if not lines:
        return []
    files_are = "file is" if len(lines) == 1 else "files are"
    shown = lines[:_MOST_NAMED]
    if len(lines) > _MOST_NAMED:
        shown.append(f"and {len(lines) - _MOST_NAMED:,} more.")
    return [f"Hits may be missing: {len(lines):,} {files_are} {state}.", *(f"  {line}" for line in shown)]

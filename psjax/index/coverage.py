"""What an index was given and does not hold. Without this, a search with no hit would seem to mean nobody was there."""

import logging
from collections.abc import Iterable

from psjax.index.catalogue import Catalogue, Source, file_version

_MOST_NAMED = 10  # of each kind

log = logging.getLogger(__name__)


def omissions(catalogue: Catalogue) -> list[str]:
    """Lines for the user; none if the index is whole."""
    waiting = []
    for source in catalogue.sources.values():
        if not source.complete:
            if source.path not in catalogue.problems:
                waiting.append(_waiting_line(source))
        elif source.rotation != catalogue.camera(source.camera).rotation:
            if source.is_at_hand:
                waiting.append(f"{source.path}: indexed before its camera was turned.")
        elif source.is_video and _has_changed(source):
            waiting.append(f"{source.path}: changed since it was indexed.")
    return [
        *_listed(waiting, "not wholly indexed yet. Wait for `psjax index`, or run it again"),
        *_listed(list(catalogue.problems.values()), "not wholly readable"),
    ]


def warn_of(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("%s", line)


def _waiting_line(source: Source) -> str:
    if source.is_video:
        return f"{source.path}: not indexed yet from frame {source.next_frame:,} on."
    return f"{source.path}: not indexed yet."


def _has_changed(source: Source) -> bool:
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

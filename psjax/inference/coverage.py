"""What an index was given and does not hold, so that no hit is not taken for nobody there."""

from psjax.inference.index_catalogue import Source, file_version
from psjax.inference.index_store import IndexStore

_NAMED = 10  # of each kind


def omissions(store: IndexStore) -> list[str]:
    """Lines for the user; none if the index is whole."""
    problems = store.problems()
    waiting = [
        f"{source.path}: not indexed yet" + (f" from frame {source.next_frame:,} on." if source.next_frame else ".")
        for source in store.unfinished_sources()
        if source.path not in problems
    ]
    changed = [
        f"{source.path}: changed since it was indexed." for source in store.finished_videos() if _changed(source)
    ]
    return [
        *_listed(waiting + changed, "not wholly indexed yet. Wait for `psjax index`, or run it again"),
        *_listed(list(problems.values()), "not wholly readable"),
    ]


def _changed(source: Source) -> bool:
    """A recording may have grown. One that has been removed is still wholly in the index."""
    try:
        return file_version(source.path) != source.version
    except OSError:
        return False


def _listed(lines: list[str], state: str) -> list[str]:
    if not lines:
        return []
    heading = f"Hits may be missing: {len(lines):,} {'file is' if len(lines) == 1 else 'files are'} {state}."
    more = [f"and {len(lines) - _NAMED:,} more."] if len(lines) > _NAMED else []
    return [heading, *(f"  {line}" for line in lines[:_NAMED] + more)]

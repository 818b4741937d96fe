"""Making a folder once, whole or not at all, among processes that share only a file system.

A lease says whose turn it is. It is a file that its holder keeps touching, so it needs neither `flock` nor clocks that
agree. It only saves work: a holder that was paused may wake up beside its successor. What keeps the folder whole is
that each attempt has a draft of its own, which one rename either publishes or takes away.
"""

from __future__ import annotations  # the benchmarks import this module beside older releases of filelock

import contextlib
import errno
import glob
import logging
import os
import shutil
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock

from input_pipeline.common.errors import InputError

# A holder that is silent this long counts as dead; on its own machine a dead one is seen at once.
LEASE_SECONDS = 30.0  # filelock needs all who share a lease to agree on it, other releases of psjax too
POLL_SECONDS = 0.5

_LEASE, _DRAFT = ".psjax-lease", ".psjax-draft-"
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]

log = logging.getLogger(__name__)


def make_once(folder: Path, fill: Callable[[Path], None], other_place: str) -> None:
    """Returns when `folder` exists, having made it or waited for the process that does.

    Args:
        folder: left as it is if it exists.
        fill: writes the content into the folder that it is given.
        other_place: how a user moves `folder` to another disk, as in "set X to another disk".
    """
    folder = folder.absolute()
    leases = {folder: _lease(folder)}
    _clear_abandoned(folder.parent, leases)
    if folder.exists():
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        while not folder.exists():
            if _wait_for_turn(folder, leases[folder]):
                try:
                    _discard_drafts(folder)
                    if not folder.exists():
                        _attempt(folder, fill)
                finally:
                    leases[folder].release()
    except Exception as error:
        # Native writers give the system's words in errors of their own kinds.
        if cause := next((words for words in _NO_ROOM if words in str(error)), None):
            raise InputError(f"{folder}: cannot be written ({cause}). Free some space, or {other_place}.") from error
        raise
    _clear_abandoned(folder.parent, leases)  # by now, other machines' leases may have been silent for long enough


def _lease(folder: Path) -> filelock.SoftFileLease:
    path = folder.with_name(f".{folder.name}{_LEASE}")
    return filelock.SoftFileLease(path, lease_duration=LEASE_SECONDS, poll_interval=POLL_SECONDS)


def _new_draft(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}{_DRAFT}{uuid.uuid4().hex}")


def _wait_for_turn(folder: Path, lease: filelock.SoftFileLease) -> bool:
    """True with the lease held, or False as soon as another process has made the folder."""
    with contextlib.suppress(filelock.Timeout):
        lease.acquire(timeout=POLL_SECONDS)
        return True
    log.info("Waiting for another process to make %s", folder)
    while not folder.exists():
        with contextlib.suppress(filelock.Timeout):
            lease.acquire(timeout=LEASE_SECONDS, cancel_check=folder.exists)
            return True
        with contextlib.suppress(FileNotFoundError):
            # A holder that died before it wrote its name leaves an empty file, which filelock never breaks.
            if not (marker := Path(lease.lock_file)).stat().st_size:
                marker.unlink()
    return False


def _attempt(folder: Path, fill: Callable[[Path], None]) -> None:
    """Publishes a draft, unless a successor takes it away or is done first."""
    draft = _new_draft(folder)
    witness = draft / ".intact"  # missing if the draft was taken away, even if `fill` then made its folders again
    draft.mkdir()
    try:
        with contextlib.suppress(FileNotFoundError):
            witness.touch()
        try:
            fill(draft)
            _flush(draft)
        except Exception:
            if witness.exists():
                raise
        try:
            witness.unlink()
            draft.rename(folder)
        except OSError as error:
            if not isinstance(error, FileNotFoundError) and not folder.exists():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _flush(draft: Path) -> None:
    """So that a power cut cannot leave a published folder with parts of files."""

    def flush(path: Path) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())

    with ThreadPoolExecutor(64) as pool:  # a disk commits requests that wait together in one go
        list(pool.map(flush, filter(Path.is_file, draft.rglob("*"))))


def _discard_drafts(folder: Path) -> None:
    for draft in list(folder.parent.glob(f".{glob.escape(folder.name)}{_DRAFT}*")):
        with contextlib.suppress(OSError):  # renamed first, so that its owner cannot publish it half deleted
            shutil.rmtree(draft.rename(_new_draft(folder)))


def _clear_abandoned(parent: Path, leases: dict[Path, filelock.SoftFileLease]) -> None:
    """Removes what dead processes left in `parent`. `leases` remember since when each holder has been silent."""
    names = {path.name[1:].rpartition(mark)[0] for mark in (_LEASE, _DRAFT) for path in parent.glob(f".?*{mark}*")}
    for folder in (parent / name for name in names):
        lease = leases.setdefault(folder, _lease(folder))
        with contextlib.suppress(OSError, filelock.Timeout), lease.acquire(timeout=0.02, poll_interval=0.01):
            _discard_drafts(folder)

"""Claiming and locking the folder of an index, and replacing its contents. Nothing but psjax's own files is touched."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import check_folder
from input_pipeline.common.writing import locked
from psjax.index.header import FORMAT_VERSION, INCOMING, read_header, require_header
from psjax.index.older.migration import write_as_current
from psjax.index.writer import IndexWriter, explaining_failed_writes

DRAFT = "draft"  # the subfolder in which the next state of an index is made, in another format or by another model

_OLDER_ARRAYS = ("rows.*.bin", "embeddings.*.bin", ".rows.*.partial", ".embeddings.*.partial")
_CONTENTS = ("model", "catalogue.sqlite*", "observations", DRAFT, INCOMING, *_OLDER_ARRAYS)


def check_index_folder(folder: Path) -> None:
    """Refuses all but an index, a new or empty folder, and what a start that was interrupted left."""
    if (folder / "config.json").exists():
        raise InputError(f"{folder} is a run. Choose a new or empty folder for --out.")
    check_folder(folder, "index.json", ["embedding_size"], _CONTENTS, "--out")
    if folder.exists() and not (folder / "index.json").exists() and not all(map(_precedes_header, folder.iterdir())):
        raise InputError(f"{folder} exists and is not an index. Choose a new or empty folder for --out.")


def _precedes_header(path: Path) -> bool:
    return path.name == ".index.json.partial" or (path.name == ".lock" and not path.lstat().st_size)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Locks an index, or a checked folder, and finishes any replacement that was interrupted."""
    with explaining_failed_writes(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            if read_header(folder):
                _move_in(folder)
            yield


def writer_of(folder: Path) -> IndexWriter:
    """For an index that is claimed. One of an older format is stored in the current one first."""
    if require_header(folder).format_version < FORMAT_VERSION:
        discard_draft(folder)
        write_as_current(folder, folder / DRAFT)
        adopt_draft(folder)
    return IndexWriter(folder)


@contextlib.contextmanager
def changing(folder: Path) -> Iterator[IndexWriter]:
    """An index, locked and in the current format. What is done to it is committed at the end."""
    require_header(folder)
    with claimed(folder), writer_of(folder) as writer:
        yield writer
        writer.commit()
        writer.sweep()


def discard_draft(folder: Path) -> None:
    _remove(folder / DRAFT)


def adopt_draft(folder: Path) -> None:
    """Lets the draft take the index's place. A draft without a model keeps the index's."""
    (folder / DRAFT).rename(folder / INCOMING)  # from here on, whoever next claims the index finishes this
    _move_in(folder)


def _move_in(folder: Path) -> None:
    incoming = folder / INCOMING
    if (incoming / "index.json").exists():
        for name in ("model", "observations", "catalogue.sqlite"):
            if (incoming / name).exists():
                _remove(folder / name)
                (incoming / name).rename(folder / name)
        for pattern in _OLDER_ARRAYS:
            for file in folder.glob(pattern):
                file.unlink()
        (incoming / "index.json").replace(folder / "index.json")
    _remove(incoming)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

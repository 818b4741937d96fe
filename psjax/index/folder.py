"""Claiming and starting the folder of an index, without touching anything that psjax did not write."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import check_folder
from input_pipeline.common.writing import locked
from psjax.index.header import begin_index, read_header, stamp_as_current
from psjax.index.model_copy import check_same_model, copy_model
from psjax.index.store import IndexStore, create_index
from psjax.models.model import Model

_CONTENTS = ("model", "catalogue.sqlite*", "rows.*.bin", "embeddings.*.bin")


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
def opened_for_adding(folder: Path, model: Model, run: str) -> Iterator[IndexStore]:
    """The index in a checked folder, locked, and made first if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if read_header(folder) is None:
            begin_index(folder, model.embedding_size)
            if (folder / "model").exists():  # an interrupted start's, which may be half made or another model
                shutil.rmtree(folder / "model")
            copy_model(model, run, folder)
            create_index(folder, model.embedding_size, model.dtype)
        else:
            check_same_model(model, run, folder)
        stamp_as_current(folder)
        with IndexStore(folder) as store:
            yield store

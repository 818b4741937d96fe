"""INDEX/index.json: the format version, the embeddings' size, the model's dtype, and whether the index is whole."""

from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.common.writing import check_format_version, write_json

FORMAT_VERSION = 2


def begin_index(folder: Path, embedding_size: int) -> None:
    """Claims a folder before anything else is written there. Until `finish_index`, nothing in it is to be trusted."""
    write_json(folder / "index.json", _header(embedding_size) | {"unfinished": True})


def finish_index(folder: Path, embedding_size: int, dtype: str | None) -> None:
    """Marks the folder as whole."""
    header = _header(embedding_size)
    if dtype:
        header["dtype"] = dtype
    write_json(folder / "index.json", header)


def read_header(folder: Path) -> dict[str, Any] | None:
    """That of a whole index, or None if none has been made there yet."""
    if not (folder / "index.json").is_file():
        return None
    header = read_json(folder / "index.json")
    check_format_version(header, FORMAT_VERSION, folder / "index.json")
    return None if header.get("unfinished") else header


def stamp_as_current(folder: Path) -> None:
    header = require_header(folder)
    if header["format_version"] < FORMAT_VERSION:
        finish_index(folder, header["embedding_size"], header.get("dtype"))


def require_header(folder: Path) -> dict[str, Any]:
    if (header := read_header(folder)) is None:
        raise InputError(f"{folder} is not an index. Make one with: psjax index RUN SOURCE --out {folder}")
    return header


def _header(embedding_size: int) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "embedding_size": embedding_size}

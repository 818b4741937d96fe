"""INDEX/index.json: the format version, whether the index is whole, and what a search must know of the model."""

import dataclasses
import os
import shlex
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.common.writing import check_format_version, write_json

FORMAT_VERSION = 3
INCOMING = "incoming"  # a whole index in this subfolder is taking the place of the one around it

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Header:
    embedding_size: int
    dtype: str | None = None  # in which everything is embedded; psjax 0.4 and earlier did not note it
    parts: tuple[tuple[int, float, bool], ...] = ()  # of an embedding, each with the fields of a corrections.Part
    per_camera: bool = False  # whether embeddings get their camera's correction
    score_weighting: bool = True  # whether a search multiplies a cosine by the detection score
    model: str = ""  # changes whenever the copy of the model does
    format_version: int = FORMAT_VERSION


def begin_index(folder: Path, embedding_size: int) -> None:
    """Claims a folder before anything else is written there. Until `write_header`, nothing in it is to be trusted."""
    write_json(folder / "index.json", dataclasses.asdict(Header(embedding_size)) | {"unfinished": True})


def write_header(folder: Path, header: Header) -> None:
    write_json(folder / "index.json", dataclasses.asdict(header))


def read_header(folder: Path) -> Header | None:
    """That of a whole index, or None if none has been made there yet."""
    file = folder / "index.json"
    if not file.is_file():
        return None
    stored = read_json(file)
    check_format_version(stored, FORMAT_VERSION, file)
    if stored.get("unfinished"):
        return None
    known = {field.name: stored[field.name] for field in dataclasses.fields(Header) if field.name in stored}
    try:
        known["parts"] = tuple(map(tuple, stored.get("parts", ())))
        return Header(**known)
    except TypeError as error:
        raise damaged(file) from error


def require_header(folder: Path) -> Header:
    if (header := read_header(folder)) is None:
        raise InputError(f"{folder} is not an index. Make one with: psjax index RUN SOURCE --out {folder}")
    return header


def check_not_being_replaced(folder: Path) -> None:
    if (folder / INCOMING / "index.json").exists():
        raise InputError(
            f"An upgrade of {folder} is in its last step, or was stopped there. Nothing is lost. Try again, or "
            f"finish it with: psjax upgrade {shlex.quote(str(folder))}"
        )


def damaged(file: Path) -> InputError:
    return InputError(f"{file} is damaged or cut short. Restore it from a copy, or index into a new folder.")

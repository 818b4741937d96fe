"""Text in and out: reading text and JSON files, and making any string safe to print."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError

_ROW_END = re.compile(r"\]\s*,")
_BLOCK_CHARACTERS = 2**20


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Restore the file from the dataset's archive.") from error


def read_json(path: Path) -> Any:
    return _parsed_json(read_text(path), path)


def read_json_rows(path: Path) -> Iterator[Any]:
    """A long JSON list of lists of numbers, a block of rows at a time: all at once they take many times the file."""
    text, start, lines_before = read_text(path), 0, 0
    while True:
        cut = _ROW_END.search(text, start + _BLOCK_CHARACTERS)
        block = text[start : cut.end() - 1] + "]" if cut else text[start:]
        yield _parsed_json("[" + block if start else block, path, lines_before)
        if not cut:
            return
        start, lines_before = cut.end(), lines_before + block.count("\n")


def _parsed_json(text: str, path: Path, lines_before: int = 0) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = lines_before + error.lineno
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}). Mend or copy it again.") from error


def printable(text: str) -> str:
    """Text that cannot drive a terminal or fail to encode: control characters and stray bytes are escaped."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    """As in "1 file" and "2,000 files"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"

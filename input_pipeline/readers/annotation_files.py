"""Annotation files as people save them: text tables and MATLAB files."""

import contextlib
import csv
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_text


class Row(NamedTuple):
    """One line of a text table."""

    path: Path
    line: int
    fields: list[str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}. Correct or remove the line.")

    def number(self, column: int) -> float:
        if not _is_number(self.fields[column]) or not math.isfinite(value := float(self.fields[column])):
            raise self.error(f"column {column + 1} should be a finite number, not {self.fields[column]!r}")
        return value

    def integer(self, column: int) -> int:
        if not (value := self.number(column)).is_integer():
            raise self.error(f"column {column + 1} should be a whole number, not {self.fields[column]!r}")
        return int(value)

    def box(self, column: int) -> tuple[float, float, float, float]:
        """The corners of the x, y, w, h that start at `column`."""
        x, y, width, height = (self.number(column + i) for i in range(4))
        if width < 0 or height < 0:
            raise self.error(f"the box has a negative size, {width:g} x {height:g}")
        return x, y, x + width, y + height


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", text, re.IGNORECASE) is not None


def read_rows(path: Path, columns: str, delimiters: str = "") -> Iterator[Row]:
    """The rows of a table, without blank lines or a header. There must be some, all with as many fields.

    Args:
        path: the file.
        columns: the comma-separated names of the columns that every row needs.
        delimiters: the first of these that a line holds separates its fields. Without any, or in a line of
            numbers that holds none, white space does.
    """
    needed, width = len(columns.split(",")), None
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.strip()
        spaced = re.match(r"[+-]?[\d.e+]+ +[+-]?\.?\d", line)
        delimiter = next((each for each in delimiters if each in line), "" if spaced else delimiters[:1])
        parts = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
        row = Row(path, number, [part.strip() for part in parts])
        while row.fields and not row.fields[-1]:
            row.fields.pop()
        is_header = width is None and not any(re.match(r"[+-]?\.?\d", field) for field in row.fields)
        if not row.fields or is_header:
            continue
        if len(row.fields) < needed:
            raise row.error(f"expected {columns}, separated by {'commas' if delimiters else 'spaces'}")
        width = width or len(row.fields)
        if len(row.fields) != width:
            raise row.error(f"it has {len(row.fields)} fields and the lines before it have {width}")
        yield row
    if width is None:
        raise InputError(f"{path}: has no rows of {columns}. Export or copy it again.")


def as_numbers(rows: Sequence[Row], columns: int) -> np.ndarray:
    """The first `columns` of every row, [rows, columns], all finite."""
    with contextlib.suppress(ValueError):
        if np.isfinite(values := np.array([row.fields[:columns] for row in rows], np.float64)).all():
            return values
    return np.array([[row.number(column) for column in range(columns)] for row in rows])  # names the line at fault


def read_mat(path: Path, *keys: str) -> Any:
    """The first of `keys` that a MATLAB file holds."""
    try:
        with path.open("rb") as file:
            variables = scipy.io.loadmat(file)
    except (OSError, ValueError, TypeError, IndexError, zlib.error, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{path}: not a readable MATLAB file ({error}). Restore it from the archive.") from error
    for key in keys:
        if key in variables:
            return variables[key]
    raise InputError(f"{path}: holds none of {', '.join(keys)}. Restore it from the dataset's archive.")

"""The --pattern option: a template for the end of a path, which overrides the rule."""

import re
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.recorders.paths import read_folder
from input_pipeline.recorders.stamps import TIME_FIELDS, Fields

_TWO_DIGITS = r"\d\d|(?<!\d)\d(?!\d)"  # or one that stands alone
_TIMES = {"year": r"\d{4}|\d\d", "epoch": r"\d{9,10}"} | dict.fromkeys(("month", "day", *TIME_FIELDS), _TWO_DIGITS)
_ANY_TIME = r"(?:\d{4}|\d\d[-.]\d\d[-.]\d\d)[-_.:T\d]*"  # which the rule reads
_FIELDS = {"camera": r"[^/]+?", "number": r"\d+", "time": _ANY_TIME, "utc": "", **_TIMES}
_WILDCARDS = {"**/": r"(?:.*/)?", "**": r".*?", "*": r"[^/]*?", "?": r"[^/]"}
_PIECE = re.compile(r"(\{[^{}]*\}|\*\*/?|[*?])")


class Pattern:
    """Such as `{camera}/*` or `*_{camera}_{day}{month}{year}-{hour}{minute}`. The file's ending may be left out."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._fields: list[str] = []
        expression = "".join(map(self._translated, _PIECE.split(text.removeprefix("./").strip("/"))))
        if not set(self._fields) - {"number", "time"}:
            raise InputError(f"--pattern {text!r} has no field. Mark the camera's name, as in '{{camera}}_*'.")
        # The first tries the path without its ending, so that no field takes the ending in.
        self._expressions = [re.compile(f"(.*/){expression}{end}", re.DOTALL) for end in (r"\.[^./]+", "")]
        above_camera = text.partition("{camera}")[0].split("/")[:-1]
        self._fixed_folders = [part for part in above_camera if not _PIECE.search(part)]

    def _translated(self, piece: str) -> str:
        if piece in _WILDCARDS:
            return _WILDCARDS[piece]
        if "{" not in piece and "}" not in piece:
            return re.escape(piece)
        if piece[1:-1] not in _FIELDS or not _PIECE.fullmatch(piece):
            choices = ", ".join(f"{{{field}}}" for field in _FIELDS)
            raise InputError(f"--pattern {self.text!r}: {piece} is not a field. Choose from: {choices}.")
        self._fields.append(piece[1:-1])
        return f"({_FIELDS[piece[1:-1]]})"

    def match(self, file: Path) -> re.Match[str] | None:
        path = file.as_posix()
        return self._expressions[0].fullmatch(path) or self._expressions[1].fullmatch(path)

    def camera(self, file: Path) -> Path | None:
        """None if the pattern does not fit the file, or has no {camera}. Several are joined."""
        match = self.match(file)
        if match is None or "camera" not in self._fields:
            return None
        above, *values = match.groups()
        name = "_".join(value for field, value in zip(self._fields, values, strict=True) if field == "camera")
        return read_folder("/".join([above.rstrip("/"), *self._fixed_folders])).path / name

    def corrected(self, file: Path, by_rule: Fields) -> Fields:
        """The date and time that the rule has read, with the pattern's own fields in their place."""
        match = self.match(file)
        if match is None:
            return by_rule
        given: Fields = {}
        for field, value in zip(self._fields, match.groups()[1:], strict=True):
            if field in _TIMES:
                given.setdefault(field, int(value))  # a second time is the file's end
        if "epoch" in given:
            return {"epoch": given["epoch"] * 10**6}
        if given.get("year", 100) < 100:
            given["year"] += 2000
        if "hour" in given:
            by_rule = {"minute": 0} | {
                name: value for name, value in by_rule.items() if name not in ("epoch", "offset")
            }
        if "day" in given:
            given["may_swap"] = 0
        if "utc" in self._fields:
            given["offset"] = 0
        return by_rule | given

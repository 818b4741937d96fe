"""Refusing names in which a number could be a camera's or a counter, with the pattern for each case."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.recorders.paths import Reading
from input_pipeline.recorders.stamps import TIME_FIELDS
from input_pipeline.recorders.words import SEPARATORS, ends_in_camera_number

_FEWEST_EVENTS = 3
_LONGEST_CHANNEL = 4  # characters


def check_stamped(videos: Mapping[Path, Reading]) -> None:
    """Of videos whose names have a time."""
    at_once: dict[tuple[object, ...], Path] = {}
    numbered: dict[tuple[Path, str], list[tuple[int, tuple[int, ...], Path]]] = defaultdict(list)
    for file, reading in videos.items():
        if "minute" not in reading.fields and "epoch" not in reading.fields:
            continue
        time = _time_of(reading)
        other = at_once.setdefault((reading.camera, time, file.parent, file.suffix), file)
        if other is not file:
            _check_same_start(other, file)
        if number := _bare_number(reading.name):
            numbered[reading.folder.path, number[1]].append((int(number[2]), time, file))
    for (_, name), family in numbered.items():
        _check_rising(name, sorted(family))


def check_loose(videos: list[Path]) -> None:
    """Of videos that would each be a camera: gate_1, gate_2, yard_1 and yard_2 may be two cameras or four."""
    families: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in videos:
        if (number := _bare_number(file.stem)) and number[1]:
            families[file.parent][number[1]].append(file)
    for by_name in families.values():
        repeated = [(name, files) for name, files in by_name.items() if len(files) > 1]
        if len(repeated) > 1:
            name, files = repeated[0]
            raise _doubt(files[0], files[1], "{camera}", f"{{camera}}{name[-1]}{{number}}")


def _time_of(reading: Reading) -> tuple[int, ...]:
    return tuple(reading.fields.get(name, 0) for name in ("epoch", "year", "month", "day", *TIME_FIELDS, "microsecond"))


def _bare_number(name: str) -> re.Match[str] | None:
    """The text before a last number, and that number, unless a word such as cam says what it is."""
    return None if ends_in_camera_number(name) else re.fullmatch(r"(|.*[-_ ])(\d+)", name)


def _check_same_start(first: Path, second: Path) -> None:
    """One camera does not start two files at once, so a number that was taken out may be a channel."""
    pieces, others = _pieces(first), _pieces(second)
    if len(pieces) != len(others):
        return
    places = [i for i in range(len(pieces)) if pieces[i] != others[i]]
    if len(places) == 1 and pieces[places[0]].isalnum() and len(pieces[places[0]]) <= _LONGEST_CHANNEL:
        raise _doubt(first, second, _pattern_for(pieces, places[0]), _one_camera(first))


def _check_rising(name: str, family: list[tuple[int, tuple[int, ...], Path]]) -> None:
    """Numbers that each have one file, and that rise with the time, may count events."""
    steps = list(itertools.pairwise(family))
    if len(family) < _FEWEST_EVENTS or not all(a[0] < b[0] and a[1] < b[1] for a, b in steps):
        return
    first, second = family[0][2], family[1][2]
    before_stamp = re.match(rf"{re.escape(name)}0*{family[0][0]}([{SEPARATORS}]+)\d", first.stem)
    if before_stamp is None:
        pieces = _pieces(first)
        raise _doubt(first, second, _pattern_for(pieces, len(pieces) - 1), _one_camera(first))
    stamp = f"{before_stamp[1]}{{time}}*"
    if_one = f"{{camera}}{name[-1]}{{number}}{stamp}" if name else _one_camera(first)
    raise _doubt(first, second, f"{{camera}}{stamp}", if_one)


def _pieces(file: Path) -> list[str]:
    """The name's words, with the separators between them."""
    return re.split(f"([{SEPARATORS}]+)", file.stem)


def _pattern_for(pieces: list[str], place: int) -> str:
    before = "".join(piece if i % 2 else "*" for i, piece in enumerate(pieces[:place]))
    after = f"{pieces[place + 1]}*" if place + 1 < len(pieces) else ""
    return f"{before}{{camera}}{after}"


def _one_camera(file: Path) -> str:
    """The pattern that makes a camera of the nearest folder above the file that is no date."""
    dated = itertools.takewhile(lambda part: re.fullmatch(r"[-_.\d]+", part) and len(part) > 1, file.parts[-2::-1])
    return "{camera}/" + "*/" * len(list(dated)) + "*"


def _doubt(first: Path, second: Path, if_two: str, if_one: str) -> InputError:
    return InputError(
        f"{first} and {second.name}: their names do not tell whether one camera made them, or two.\n"
        f"If two, add --pattern '{if_two}'\n"
        f"If one, add --pattern '{if_one}'"
    )

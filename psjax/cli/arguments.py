"""The arguments that several commands take."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.times import as_seconds


def box(text: str) -> list[float]:
    corners = [float(value) for value in text.split(",")]
    if len(corners) != 4 or not all(map(math.isfinite, corners)):
        raise ValueError(text)
    return corners


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def port(text: str) -> int:
    if not 0 < int(text) < 2**16:
        raise ValueError(text)
    return int(text)


def time(text: str) -> float:
    try:
        return as_seconds(text)
    except InputError as error:
        raise ArgumentTypeError(str(error)) from error


# argparse reports a bad value as "invalid <name> value".
box.__name__, count.__name__ = "X1,Y1,X2,Y2", "positive whole"


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", type=Path, metavar="RUN", help="a training's workdir, or ready or fast for a model of public weights"
    )


def add_detector(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--detector", metavar="NAME", help="what finds people: detr, yolox or a FILE.onnx (default: the model's own)"
    )


def add_index(parser: ArgumentParser) -> None:
    parser.add_argument("index", type=Path, metavar="INDEX", help="a folder that `psjax index` made")


def add_stride(parser: ArgumentParser) -> None:
    parser.add_argument("--stride", type=count, metavar="N", help="take every N-th frame (default: three a second)")


def add_time_zone(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-zone", metavar="ZONE", help="of the times in paths, as Europe/Berlin (default: the index's, or local)"
    )


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page with pictures")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")

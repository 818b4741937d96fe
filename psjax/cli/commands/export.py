"""`psjax export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.common.text import printable
from psjax.cli import arguments


def _size(text: str) -> tuple[int, int]:
    """Height and width."""
    width, height = map(arguments.count, text.lower().split("x"))
    return height, width


_size.__name__ = "WIDTHxHEIGHT"  # for argparse's message


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="PATH", help="the file, .jax or .onnx; PATH.json describes it"
    )
    parser.add_argument(
        "--batch",
        type=arguments.count,
        metavar="N",
        help="crops, or query boxes, per call (default 1; for ONNX, any number)",
    )
    parser.add_argument("--camera", type=Path, metavar="FOOTAGE", help="one camera's video or folder, to measure")
    parser.add_argument("--portrait", action="store_true", help="for upright frames")
    parser.add_argument(
        "--frame-size", type=_size, metavar="WIDTHxHEIGHT", help="what the ONNX detector is for (default 1920x1080)"
    )
    parser.add_argument("--no-detector", action="store_true", help="leave out a two-step run's ONNX detector")


def run(options: Namespace) -> None:
    from psjax.models.exporting.artefacts import export_run, manual_of

    paths = export_run(
        options.run,
        options.out,
        options.batch,
        options.portrait,
        camera=options.camera,
        frame_size=options.frame_size,
        detector=not options.no_detector,
    )
    for path in paths:
        print(
            printable(f"Wrote {path}, which reproduces the model. {manual_of(path)} describes its inputs and outputs.")
        )

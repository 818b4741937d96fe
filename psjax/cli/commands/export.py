"""`psjax export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.text import printable
from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="PATH", help="the file; PATH.json describes it")
    parser.add_argument(
        "--batch", type=arguments.count, default=1, metavar="N", help="crops, or query boxes, per call (default 1)"
    )
    parser.add_argument("--portrait", action="store_true", help="for upright frames")


def run(options: Namespace) -> None:
    from psjax.models.exporting import export_run

    description = export_run(options.run, options.out, options.batch, options.portrait)
    print(
        printable(f"Wrote {options.out}, which reproduces the model. {description} describes its inputs and outputs.")
    )

"""`psjax relocate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument("places", nargs="+", type=Path, metavar="NEW_PLACE", help="a folder or file to look in")


def run(options: Namespace) -> None:
    from input_pipeline.common.text import counted
    from psjax.cli.text_tables import missing_files
    from psjax.inference.upkeep import relocate

    moved, missing = relocate(options.index, options.places)
    print("\n".join([f"Found {counted(moved, 'file')} at a new place.", *missing_files(missing)]))

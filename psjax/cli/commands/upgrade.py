"""`psjax upgrade`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument("--model", type=Path, metavar="RUN", help="embed its sightings with this run; every id stays")
    arguments.add_time_zone(parser)


def run(options: Namespace) -> None:
    from input_pipeline.common.text import printable
    from psjax.index.header import FORMAT_VERSION
    from psjax.inference.upkeep import upgrade

    upgrade(options.index, options.model, options.time_zone)
    model = f", and the model of {options.model}" if options.model else ""
    print(printable(f"The index has format {FORMAT_VERSION}{model}."))

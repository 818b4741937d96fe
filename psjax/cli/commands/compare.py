"""`psjax compare`."""

import dataclasses
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a finished training's workdir")
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    from psjax.cli.score_tables import format_rows
    from psjax.training.ablations.comparison import compare

    rows = compare(options.runs)
    print(json.dumps([dataclasses.asdict(row) for row in rows]) if options.json else format_rows(rows))

"""The `psjax` command: arguments in, one call out.

Each command is a module of `commands` with `add_arguments(parser)` and `run(options)`. Only the one named is imported,
and it imports JAX only if it needs it, once its input is checked.
"""

import argparse
import importlib
import keyword
import sys
from collections.abc import Sequence
from typing import Any

from psjax.cli.console import run_command
from psjax.cli.process import is_training, prepare_for_command
from psjax.cli.training import parse_overrides

COMMANDS = {
    "detect": "list and draw the people of an image or a video",
    "index": "detect and store the people in images and videos",
    "adapt": "adapt a run to unlabelled footage or crops",
    "search": "find a person in an index",
    "people": "group an index's sightings into likely people",
    "open": "serve a page to browse and search an index",
    "tracks": "write an index's tracks as MOT, COCO or CSV",
    "relocate": "find an index's moved footage again",
    "forget": "remove footage from an index and from the cache",
    "camera": "give an index's camera a name, a clock offset, a rotation or zones to ignore",
    "upgrade": "store an index in the newest format, or move it to another model",
    "inspect": "count what a dataset or an index holds",
    "evaluate": "score a run on a dataset's test split",
    "score": "score any model's predictions file",
    "separation": "measure a re-ID run's distances between domains and identities",
    "compare": "print runs' scores as a table, with means over seeds",
    "import": "turn another system's PyTorch checkpoint into a run",
    "export": "write a model as a jax.export artefact or as ONNX",
}


class _Once(argparse.Action):
    """Stores a value. Of an option that is repeated, argparse would keep the last without a word."""

    given = False

    def __call__(self, parser: Any, options: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.given:
            raise argparse.ArgumentError(self, "given twice. Keep the one that you mean")
        self.given = True
        setattr(options, self.dest, value)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="psjax",
        description="Person search and re-identification. A DATASET is KIND:PATH, as in prw:data/PRW.",
        epilog="To train: python -m psjax.main --config=configs/demo.py",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        own = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module_name = f"{name}_" if keyword.iskeyword(name) else name
            module = importlib.import_module(f"psjax.cli.commands.{module_name}")
            own.register("action", None, _Once)
            module.add_arguments(own)
    options, rest = parser.parse_known_args(words)
    if "overrides" in options:
        options.overrides = parse_overrides(parser, rest)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    prepare_for_command(is_training(words))
    return run_command(lambda: module.run(options))

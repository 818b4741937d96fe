"""`psjax import`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.common.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It needs no PyTorch, and runs nothing that is in the file."
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="of SeqNet, NAE, HOIM, OIMNet++, COAT, fast-reid's BoT, MMT, SpCL, torchreid or BoxMOT",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="the new run's folder")


def run(options: Namespace) -> None:
    from psjax.models.importing import import_run

    system = import_run(options.file, options.out)
    print(printable(f"Imported {options.file}, a checkpoint of {system}, as the run {options.out}."))

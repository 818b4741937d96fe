"""`psjax tracks`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.common.text import printable
from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FOLDER", help="a new or empty folder")
    parser.add_argument("--format", required=True, choices=("mot", "coco", "csv"))
    parser.add_argument("--embeddings", action="store_true", help="also write each detection's, as .npy")
    parser.add_argument("--ids", choices=("sightings", "people"), help="what MOT's id stands for (default: sightings)")


def run(options: Namespace) -> None:
    from input_pipeline.common.text import counted
    from psjax.inference.track_files import write_tracks

    count = write_tracks(options.index, options.out, options.format, options.embeddings, options.ids)
    dataset = f" As a dataset it is coco:{options.out}" if options.format == "coco" else ""
    print(printable(f"Wrote {counted(count, 'detection')} to {options.out}.{dataset}"))

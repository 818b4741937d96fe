"""`psjax inspect`."""

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline import inspection
from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import PICTURE, check_output
from input_pipeline.common.text import printable
from input_pipeline.datasets import Dataset
from input_pipeline.media.images import write_picture
from psjax.cli import arguments

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET_OR_INDEX", help="KIND:PATH, or an index's folder")
    parser.add_argument("--draw", type=Path, metavar="FILE.png", help="save a picture of samples")
    parser.add_argument("--samples", type=arguments.count, default=9, metavar="N", help="how many to draw (default 9)")
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    is_index = (Path(options.dataset).expanduser() / "index.json").is_file()
    (_inspect_index if is_index else _inspect_dataset)(options)


def _inspect_index(options: Namespace) -> None:
    from psjax.cli.text_tables import description_text
    from psjax.inference.describing import describe

    if options.draw:
        raise InputError("--draw is for datasets. To see an index, use `psjax people --report` or `psjax open`.")
    description = describe(options.dataset)
    print(json.dumps(description, default=vars) if options.json else description_text(description))


def _inspect_dataset(options: Namespace) -> None:
    dataset = Dataset.parse(options.dataset)
    if options.draw:
        check_output(options.draw, PICTURE)
    splits = inspection.read_splits(dataset)
    counts = {split: inspection.counts(records) for split, records in splits.items()}
    lines = "\n".join(f"{split}: {inspection.describe(records)}" for split, records in splits.items()).split("\n")
    print(json.dumps(counts) if options.json else "\n".join(map(printable, lines)), flush=True)
    inspection.check_splits(dataset, splits)
    notes = [f"{split}: {note}." for split, records in splits.items() for note in records.notes if options.json]
    for remark in notes + inspection.cautions(splits):
        log.warning("%s", remark)
    if options.draw:
        shown = next(split for split, records in splits.items() if records.images)
        write_picture(options.draw, inspection.sample_sheet(splits[shown], options.samples))
        log.info("Samples of the %s split: %s", shown, options.draw)

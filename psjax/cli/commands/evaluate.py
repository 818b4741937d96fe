"""`psjax evaluate`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline import inspection
from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import PREDICTIONS, check_output
from input_pipeline.datasets import Dataset
from psjax.cli import arguments
from psjax.cli.commands.score import add_protocol, chosen_protocol, print_metrics
from psjax.evaluation.predictions import save_predictions

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--save-predictions", type=Path, metavar="FILE.npz")
    parser.add_argument("--source", metavar="DATASET", help="use the norm branch of this entry of data.train")
    parser.add_argument("--step", type=int, metavar="N", help="a checkpoint that the run has kept (default: the last)")
    parser.add_argument(
        "--dtype",
        choices=("auto", "float32", "bfloat16", "int8"),
        help="auto is what indexing uses on this machine (default: that of the run's training)",
    )
    arguments.add_detector(parser)
    add_protocol(parser)


def run(options: Namespace) -> None:
    dataset, protocol = Dataset.parse(options.dataset), chosen_protocol(options)
    records = protocol.read(dataset)
    if options.save_predictions:
        check_output(options.save_predictions, PREDICTIONS)
    from psjax.evaluation.running import predict
    from psjax.models.loading import load, load_as_trained

    if options.dtype:
        model = load(options.run, options.dtype, options.step, options.detector)
    else:
        model = load_as_trained(options.run, options.step, options.detector)
    if options.source and options.source not in model.sources:
        raise InputError(
            f"{options.run} has no branch for {options.source}. Its sources: {', '.join(model.sources) or 'none'}."
        )
    if branch := model.branch_of(options.source or str(dataset)):
        log.info("Using the norm branch of %s.", model.sources[branch - 1])
    inspection.check_images(records)
    predictions = predict(model, records, branch)
    if options.save_predictions:
        save_predictions(options.save_predictions, predictions)
    print_metrics(protocol.score(predictions, records), options)

"""`psjax score`."""

import dataclasses
import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.datasets import Dataset
from psjax.cli import arguments
from psjax.evaluation.predictions import load_predictions
from psjax.evaluation.scoring import Protocol, format_metrics


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="an .npz file")
    add_protocol(parser)


def run(options: Namespace) -> None:
    dataset, protocol = Dataset.parse(options.dataset), chosen_protocol(options)
    predictions = load_predictions(options.file, dataset.has_scenes)
    print_metrics(protocol.score(predictions, protocol.read(dataset)), options)


def add_protocol(parser: ArgumentParser) -> None:
    parser.add_argument("--dataset", required=True, help="KIND:PATH")
    parser.add_argument(
        "--gallery-size", type=int, metavar="N", help="CUHK-SYSU: 50 to 4000, or -1 for all (default 100)"
    )
    parser.add_argument("--cross-camera", action="store_true", help="leave the query's camera out of the gallery")
    parser.add_argument("--cleaned-gallery", action="store_true", help="the first paper's protocol; not comparable")
    parser.add_argument("--rerank", action="store_true", help="crops: k-reciprocal re-ranking")
    parser.add_argument("--cbgm", action="store_true", help="scenes: SeqNet's matching of the people around the query")
    arguments.add_json(parser)


def chosen_protocol(options: Namespace) -> Protocol:
    return Protocol(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Protocol)})


def print_metrics(metrics: dict[str, float], options: Namespace) -> None:
    print(json.dumps(metrics) if options.json else format_metrics(metrics))

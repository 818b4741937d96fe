"""`psjax separation`."""

import json
from argparse import ArgumentParser, Namespace

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import printable
from input_pipeline.datasets import Dataset
from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("--dataset", required=True, action="append", help="KIND:PATH; give one for each domain")
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    from psjax.evaluation.separation import separation_report
    from psjax.models.loading import load_as_trained

    datasets, model = [Dataset.parse(text) for text in options.dataset], load_as_trained(options.run)
    if any(dataset.has_scenes for dataset in datasets):
        raise InputError("Separation is measured on datasets of crops.")
    report = separation_report(model, {str(dataset): dataset.read_for_use("test") for dataset in datasets})
    lines = (
        printable(f"{part}, {name}: {measure} {value:.4f}")
        for part, sets in report.items()
        for name, measures in sets.items()
        for measure, value in measures.items()
    )
    print(json.dumps(report) if options.json else "\n".join(lines))

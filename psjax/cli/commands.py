"""What each `psjax` command does. Each imports JAX only if it needs it, and only once its input is checked."""

import dataclasses
import json
import logging
from argparse import Namespace
from pathlib import Path

import psjax
from input_pipeline import inspection
from input_pipeline.datasets import Dataset
from input_pipeline.errors import InputError
from input_pipeline.media.images import read_image
from input_pipeline.text import printable
from psjax.evaluation.predictions import load_predictions, save_predictions
from psjax.evaluation.scoring import Protocol, format_metrics
from psjax.runs.outputs import PICTURE, PREDICTIONS, REPORT, check_output, write_picture

SOME_FILES_FAILED = 1

log = logging.getLogger(__name__)


def inspect(options: Namespace) -> None:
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


def evaluate(options: Namespace) -> None:
    dataset, protocol = Dataset.parse(options.dataset), _protocol(options)
    records = protocol.read(dataset)
    if options.save_predictions:
        check_output(options.save_predictions, PREDICTIONS)
    from psjax.evaluation.running import predict

    model = psjax.load(options.run)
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
    _print_metrics(protocol.score(predictions, records), options)


def score(options: Namespace) -> None:
    dataset, protocol = Dataset.parse(options.dataset), _protocol(options)
    predictions = load_predictions(options.file, dataset.has_scenes)
    _print_metrics(protocol.score(predictions, protocol.read(dataset)), options)


def separation(options: Namespace) -> None:
    from psjax.evaluation.separation import separation_report

    datasets, model = [Dataset.parse(text) for text in options.dataset], psjax.load(options.run)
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


def index(options: Namespace) -> int:
    from input_pipeline.media.footage_files import by_kind
    from psjax.inference.indexing import build_index

    summary = build_index(options.run, options.sources, options.out, options.stride, options.images)
    print(
        f"Indexed {summary.indexed:,} files ({summary.frames:,} frames); {summary.unchanged:,} unchanged, "
        f"{len(summary.failures):,} failed in whole or part. The index holds {summary.detections:,} detections."
    )
    if summary.passed_over:
        print(printable(f"Passed over as neither image nor video: {by_kind(summary.passed_over)}."))
    return SOME_FILES_FAILED if summary.failures else 0


def adapt(options: Namespace) -> int:
    from psjax.cli.training import train
    from psjax.models.loading import kind_of
    from psjax.recipes.catalogue import ADAPTING_CONFIGS
    from psjax.recipes.config_files import SHIPPED

    fields = {"init_from": str(options.run), "data.target": ",".join(map(_as_dataset, options.targets))}
    fields |= {"adapt.epochs": "0"} if options.quick else {}
    if twice := fields.keys() & options.overrides:
        raise InputError(f"This command sets {min(twice)} itself. Leave out --config.{min(twice)}.")
    config = SHIPPED / f"{ADAPTING_CONFIGS[kind_of(options.run)]}.py"
    return train(str(config), fields | options.overrides, options.out, options.distributed)


def _as_dataset(target: str) -> str:
    """A path is footage."""
    if Path(target).expanduser().exists():
        return f"footage:{target}"
    if ":" not in target:
        raise InputError(f"{target}: not found. Name a video, a folder of footage, or a dataset as KIND:PATH.")
    return str(Dataset.parse(target))


def search(options: Namespace) -> None:
    from psjax.inference import presenting, report, searching

    if options.report:
        check_output(options.report, REPORT)
    hits = searching.search(options.index, read_image(options.query), options.box, options.top)
    print(json.dumps([dataclasses.asdict(hit) for hit in hits]) if options.json else presenting.table(hits))
    if options.report:
        report.write_report(options.report, options.index, options.query, options.box, hits)
        log.info("Report: %s", options.report)


def export(options: Namespace) -> None:
    from psjax.models.exporting import export_run

    description = export_run(options.run, options.out, options.batch, options.portrait)
    print(
        printable(f"Wrote {options.out}, which reproduces the model. {description} describes its inputs and outputs.")
    )


def _protocol(options: Namespace) -> Protocol:
    return Protocol(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Protocol)})


def _print_metrics(metrics: dict[str, float], options: Namespace) -> None:
    print(json.dumps(metrics) if options.json else format_metrics(metrics))

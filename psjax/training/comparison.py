"""Runs' scores side by side: the mean and deviation over seeds, and the paper's figure."""

import dataclasses
import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.datasets import Dataset, parse_datasets
from input_pipeline.errors import InputError
from input_pipeline.text import printable, read_json
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config_files import combined
from psjax.recipes.papers import Benchmark
from psjax.recipes.recipe import Recipe
from psjax.runs.config import flattened, read_config
from psjax.runs.workdir import REPORTING

_SHOWN = ("mAP", "top1", "cross_camera_mAP", "cross_camera_top1", "detection_ap", "detection_recall")

Settings = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Row:
    """Runs that differ only in their seed."""

    name: str
    runs: list[str]
    seeds: list[int]
    scores: dict[str, dict[str, dict[str, float | None]]]  # dataset -> metric -> mean, deviation and number of runs
    paper: dict[str, dict[str, Any]]  # dataset -> the paper's mAP for this row, and the benchmark that it is of


def compare(runs: Sequence[Path]) -> list[Row]:
    """A row is named after the variant that its settings amount to, and whatever else tells it from the others."""
    groups: dict[str, list[Path]] = defaultdict(list)
    settings, metrics = {}, {}
    for run in {run.resolve(): run for run in runs}.values():
        own = _settings(run)
        if not (run / "metrics.json").is_file():
            raise InputError(f"{run} has no scores yet. Finish it with the command that started it, or leave it out.")
        metrics[run] = read_json(run / "metrics.json")
        if metrics[run]:  # a shared first stage has none
            settings[key := json.dumps(own, sort_keys=True)] = own
            groups[key].append(run)
    if not groups:
        raise InputError("None of these runs was scored. Run each again with --config.data.eval=KIND:PATH.")
    variants = {key: _variant(own) for key, own in settings.items()}
    explained = {key: {*_fields(own, variants[key]), "recipe"} for key, own in settings.items()}
    rows = []
    for key, members in groups.items():
        others = [other for other in settings if other != key]
        extras = [
            f"{field}={value}"
            for field, value in settings[key].items()
            if any(
                settings[other].get(field, value) != value and field not in explained[key] | explained[other]
                for other in others
            )
        ]
        name = " ".join([variants[key] or members[0].resolve().name, *(extras if variants[key] else ())])
        scores, seeds = _summary(metrics[run] for run in members), [read_config(run).get("seed", 0) for run in members]
        paper = {dataset: _paper(settings[key], variants[key], dataset, [*variants.values()]) for dataset in scores}
        rows.append(Row(name, list(map(str, members)), seeds, scores, {k: v for k, v in paper.items() if v}))
    return rows


def format_rows(rows: Sequence[Row]) -> str:
    """A Markdown table for each dataset."""
    blocks = []
    for dataset in dict.fromkeys(dataset for row in rows for dataset in row.scores):
        own = [row for row in rows if dataset in row.scores]
        metrics = [metric for metric in _SHOWN if any(metric in row.scores[dataset] for row in own)]
        papers = list(dict.fromkeys(row.paper[dataset]["benchmark"] for row in own if dataset in row.paper))
        lines = [[dataset, "Runs", *metrics, *(f"The paper's mAP, {benchmark}" for benchmark in papers)]]
        for row in own:
            scores, paper = row.scores[dataset], row.paper.get(dataset, {})
            cells = [_cell(scores[metric]) if metric in scores else "" for metric in metrics]
            cells += [f"{paper['mAP']:.1f}" if paper.get("benchmark") == benchmark else "" for benchmark in papers]
            lines.append([row.name, str(next(iter(scores.values()))["runs"]), *cells])
        lines = [[printable(cell).replace("|", "\\|") for cell in line] for line in lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        blocks.append("\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines))
    return "\n\n".join(blocks)


def _cell(score: dict[str, Any]) -> str:
    return f"{score['mean']:.1f}" + ("" if score["deviation"] is None else f" ± {score['deviation']:.1f}")


def _settings(run: Path) -> Settings:
    """What made the run, apart from its seed. A first stage that it shares counts as its own."""
    own = flattened(read_config(run))
    if recipe := RECIPES.get(own["recipe"]):
        today = flattened(recipe.defaults().to_dict())
        # With the same settings, a release that had fewer fields may have trained differently.
        own = today | own | {"older_release": bool(today.keys() - {*own, *REPORTING})}
    start = Path(own.get("init_from") or run).expanduser()
    if start.resolve() != run.resolve() and (start / "config.json").is_file():
        earlier = flattened(read_config(start))
        if own.get("pretrain.epochs") == 0 and earlier.get("adapt.epochs") == 0:
            own |= {field: earlier[field] for field in ("init_from", "pretrain.epochs")}
        elif earlier.get("seed") == own["seed"]:  # each seed may have a start of its own
            own["init_from"] = own["init_from"].removesuffix(f"_seed{own['seed']}")
    return {field: value for field, value in own.items() if field != "seed" and field not in REPORTING}


def _fields(settings: Settings, variant: str) -> dict[str, Any]:
    return combined(variant.split(","), RECIPES[settings["recipe"]].variants, "") if variant else {}


def _variant(settings: Settings) -> str:
    """The row of a paper whose switches the settings have: the most particular, if there are several."""
    tables = RECIPES.get(settings["recipe"], Recipe).tables.values()
    fitting = [row for table in tables for row in table.rows if _fields(settings, row).items() <= settings.items()]
    return max(fitting, key=lambda row: len(_fields(settings, row)), default="")


def _summary(runs: Iterable[dict[str, Any]]) -> dict[str, Any]:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for dataset, metrics in run.items():
            for metric in (metric for metric in metrics if not metric.endswith("_queries")):
                values[dataset][metric].append(metrics[metric])

    def summary(each: list[float]) -> dict[str, float | None]:
        deviation = statistics.stdev(each) if len(each) > 1 else None
        return {"mean": statistics.fmean(each), "deviation": deviation, "runs": len(each)}

    return {dataset: {metric: summary(each) for metric, each in own.items()} for dataset, own in values.items()}


def _paper(settings: Settings, variant: str, dataset: str, compared: Sequence[str]) -> dict[str, Any]:
    """Of the benchmark with the run's kinds of dataset, or else the one on this test set that has most of the rows."""
    figures: dict[Benchmark, dict[str, float]] = defaultdict(dict)
    for table in RECIPES.get(settings["recipe"], Recipe).tables.values():
        for row, values in table.rows.items():
            for benchmark, value in zip(table.columns, values, strict=True):
                figures[benchmark][row] = value
    sources = tuple(sorted(source.kind for source in parse_datasets(settings.get("data.train", ""))))
    fitting = [each for each in figures if each.test == Dataset.parse(dataset).kind and variant in figures[each]]
    if not fitting or dataset in map(str, parse_datasets(settings["data.train"])):
        return {}
    best = max(fitting, key=lambda each: (each.sources == sources, len(figures[each].keys() & compared)))
    return {"mAP": figures[best][variant], "benchmark": str(best)}

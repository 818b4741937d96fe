"""Runs' scores side by side: the mean and deviation over seeds, and the paper's figure."""

import dataclasses
import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import read_json
from input_pipeline.datasets import Dataset, parse_datasets
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config.overrides import combined
from psjax.recipes.config.papers import Benchmark, Table
from psjax.runs.config import flattened, read_config, read_releases
from psjax.runs.workdir import REPORTING

Settings = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Row:
    """Runs that differ only in their seed."""

    name: str
    runs: list[str]
    seeds: list[int]
    scores: dict[str, dict[str, dict[str, float | None]]]  # dataset -> metric -> mean, deviation and number of runs
    paper: dict[str, dict[str, Any]]  # dataset -> the paper's mAP for this row, and the benchmark that it is of


@dataclasses.dataclass(frozen=True)
class _Experiment:
    settings: Settings
    variant: str  # the paper's row that the settings amount to, or ""
    metrics: dict[Path, dict[str, Any]]  # of each run

    @property
    def explained(self) -> set[str]:
        """The fields that the variant's name already tells."""
        return {"recipe", *_fields(self.settings, self.variant)}


def compare(runs: Sequence[Path]) -> list[Row]:
    """A row is named after the variant that its settings amount to, and whatever else tells it from the others."""
    experiments = _experiments(runs)
    if not experiments:
        raise InputError("None of these runs was scored. Run each again with --config.data.eval=KIND:PATH.")
    variants = [experiment.variant for experiment in experiments]
    rows = []
    for experiment in experiments:
        scores = _summary(experiment.metrics.values())
        figures = {dataset: _paper_figure(experiment, dataset, variants) for dataset in scores}
        row = Row(
            name=_name(experiment, experiments),
            runs=[str(run) for run in experiment.metrics],
            seeds=[read_config(run).get("seed", 0) for run in experiment.metrics],
            scores=scores,
            paper={dataset: figure for dataset, figure in figures.items() if figure},
        )
        rows.append(row)
    return rows


def _experiments(runs: Sequence[Path]) -> list[_Experiment]:
    """The scored runs, grouped by what they stored."""
    experiments: dict[str, _Experiment] = {}
    for run in {run.resolve(): run for run in runs}.values():
        stored = _stored_settings(run)
        if not (run / "metrics.json").is_file():
            raise InputError(f"{run} has no scores yet. Finish it with the command that started it, or leave it out.")
        metrics = read_json(run / "metrics.json")
        if not metrics:  # a shared first stage has none
            continue
        key = json.dumps(stored, sort_keys=True)
        if key not in experiments:
            settings = _with_defaults(stored)
            experiments[key] = _Experiment(settings, _variant(settings), {})
        experiments[key].metrics[run] = metrics
    return list(experiments.values())


def _stored_settings(run: Path) -> Settings:
    """What made the run, apart from its seed. A first stage that it shares counts as its own."""
    own = flattened(read_config(run)) | {"release": "+".join(read_releases(run))}
    start = Path(own.get("init_from") or run).expanduser()
    if start.resolve() != run.resolve() and (start / "config.json").is_file():
        earlier = flattened(read_config(start))
        if own.get("pretrain.epochs") == 0 and earlier.get("adapt.epochs") == 0:
            own |= {field: earlier[field] for field in ("init_from", "pretrain.epochs")}
        elif earlier.get("seed") == own["seed"]:  # each seed may have a start of its own
            own["init_from"] = own["init_from"].removesuffix(f"_seed{own['seed']}")
    return _without_seed_and_reporting(own)


def _with_defaults(stored: Settings) -> Settings:
    """A field that is newer than the run has the default, which does what earlier runs did."""
    recipe = RECIPES.get(stored["recipe"])
    defaults = flattened(recipe.defaults().to_dict()) if recipe else {}
    return _without_seed_and_reporting(defaults) | stored


def _without_seed_and_reporting(settings: Settings) -> Settings:
    return {field: value for field, value in settings.items() if field != "seed" and field not in REPORTING}


def _name(experiment: _Experiment, everyone: Sequence[_Experiment]) -> str:
    if not experiment.variant:
        return next(iter(experiment.metrics)).resolve().name
    differing = set()
    for other in everyone:
        shared = (experiment.settings.keys() & other.settings.keys()) - experiment.explained - other.explained
        differing |= {field for field in shared if experiment.settings[field] != other.settings[field]}
    extras = [f"{field}={value}" for field, value in experiment.settings.items() if field in differing]
    return " ".join([experiment.variant, *extras])


def _tables(settings: Settings) -> Iterable[Table]:
    recipe = RECIPES.get(settings["recipe"])
    return recipe.tables.values() if recipe else ()


def _fields(settings: Settings, variant: str) -> dict[str, Any]:
    return combined(variant.split(","), RECIPES[settings["recipe"]].variants, "") if variant else {}


def _variant(settings: Settings) -> str:
    """The row of a paper whose switches the settings have: the most particular, if there are several."""
    rows = (row for table in _tables(settings) for row in table.rows)
    fitting = [row for row in rows if _fields(settings, row).items() <= settings.items()]
    return max(fitting, key=lambda row: len(_fields(settings, row)), default="")


def _summary(runs: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Each metric's mean over n runs, and its sample deviation sqrt(sum (x - mean)^2 / (n - 1))."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for dataset, metrics in run.items():
            for metric, value in metrics.items():
                if not metric.endswith("_queries"):
                    values[dataset][metric].append(value)

    def summary(each: list[float]) -> dict[str, float | None]:
        deviation = statistics.stdev(each) if len(each) > 1 else None
        return {"mean": statistics.fmean(each), "deviation": deviation, "runs": len(each)}

    return {dataset: {metric: summary(each) for metric, each in own.items()} for dataset, own in values.items()}


def _paper_figure(experiment: _Experiment, dataset: str, compared: Sequence[str]) -> dict[str, Any]:
    """Of the benchmark with the run's kinds of dataset, or else the one on this test set that has most of the rows."""
    figures: dict[Benchmark, dict[str, float]] = defaultdict(dict)
    for table in _tables(experiment.settings):
        for row, values in table.rows.items():
            for benchmark, value in zip(table.columns, values, strict=True):
                figures[benchmark][row] = value
    sources = parse_datasets(experiment.settings.get("data.train", ""))
    test_kind = Dataset.parse(dataset).kind
    fitting = [each for each, rows in figures.items() if each.test == test_kind and experiment.variant in rows]
    if not fitting or dataset in map(str, sources):
        return {}
    source_kinds = tuple(sorted(source.kind for source in sources))
    best = max(fitting, key=lambda each: (each.sources == source_kinds, len(figures[each].keys() & compared)))
    return {"mAP": figures[best][experiment.variant], "benchmark": str(best)}

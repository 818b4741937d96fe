"""The scores of runs as Markdown tables."""

from collections.abc import Sequence
from typing import Any

from input_pipeline.common.text import printable
from psjax.training.ablations.comparison import Row

_SHOWN = ("mAP", "top1", "cross_camera_mAP", "cross_camera_top1", "detection_ap", "detection_recall")


def format_rows(rows: Sequence[Row]) -> str:
    """A table for each dataset."""
    datasets = dict.fromkeys(dataset for row in rows for dataset in row.scores)
    return "\n\n".join(_table(dataset, [row for row in rows if dataset in row.scores]) for dataset in datasets)


def _table(dataset: str, rows: Sequence[Row]) -> str:
    metrics = [metric for metric in _SHOWN if any(metric in row.scores[dataset] for row in rows)]
    benchmarks = list(dict.fromkeys(row.paper[dataset]["benchmark"] for row in rows if dataset in row.paper))
    lines = [[dataset, "Runs", *metrics, *(f"The paper's mAP, {benchmark}" for benchmark in benchmarks)]]
    for row in rows:
        scores = row.scores[dataset]
        paper = row.paper.get(dataset, {})
        runs = next(iter(scores.values()))["runs"]
        ours = [_cell(scores[metric]) if metric in scores else "" for metric in metrics]
        theirs = [f"{paper['mAP']:.1f}" if paper.get("benchmark") == benchmark else "" for benchmark in benchmarks]
        lines.append([row.name, str(runs), *ours, *theirs])
    return _markdown(lines)


def _cell(score: dict[str, Any]) -> str:
    if score["deviation"] is None:
        return f"{score['mean']:.1f}"
    return f"{score['mean']:.1f} ± {score['deviation']:.1f}"


def _markdown(lines: list[list[str]]) -> str:
    lines = [[printable(cell).replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

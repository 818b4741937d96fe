"""Choosing the images that a notebook shows a run on."""

from collections.abc import Mapping
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset, obstacle_to_scoring, parse_datasets
from input_pipeline.records import ReadOptions


def records_to_show(config: Mapping[str, Any], chosen: str = "") -> tuple[Dataset, Any, bool]:
    """The dataset `chosen`, or else the first of a run's data.eval, data.target and data.train.

    Returns it, its test split or else its training images, and whether those can be scored.
    """
    named = (chosen, *(config.get("data", {}).get(role, "") for role in ("eval", "target", "train")))
    if not any(named):
        raise InputError("This run names no dataset. Set PSJAX_DATASET to one, as KIND:PATH.")
    dataset = parse_datasets(next(filter(None, named)))[0]
    if dataset.kind != "footage" and (records := dataset.read("test")).images:
        return dataset, records, not obstacle_to_scoring(records)
    return dataset, dataset.read_for_use("train", ReadOptions(labels=False)), False

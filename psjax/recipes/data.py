"""Checking and preparing every dataset of a config, before training starts."""

import dataclasses
import itertools
import logging
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from input_pipeline import inspection
from input_pipeline.batches.prepared import PreparedCrops, prepare_crops, prepare_scenes
from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset, parse_datasets
from input_pipeline.demo.worlds import render
from input_pipeline.records import CropSet, ReadOptions, SceneSet
from psjax.runs.checkpoints import checksum

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Data:
    sources: list[Any]  # each a list of PreparedScene, or PreparedCrops
    targets: list[Any]  # the same without labels, or a SceneSet where frames are not prepared
    tests: dict[str, SceneSet | CropSet]
    target_records: list[Any]

    def digest(self) -> str:
        """Of the training sets' labels and sizes, which a copy on another machine shares."""
        arrays: list[Any] = []
        for prepared in (*self.sources, *self.targets):
            if isinstance(prepared, PreparedCrops):
                arrays += [prepared.identities, prepared.cameras]
            elif isinstance(prepared, SceneSet):
                files = dict.fromkeys(scene.path for scene in prepared.scenes)
                arrays += [np.array([len(prepared.scenes), *(file.stat().st_size for file in files)], np.int64)]
            else:
                arrays += [[s.boxes, s.identities, np.array([*s.size, s.sequence], np.int32)] for s in prepared]
        return checksum(arrays)


def locate_datasets(config: ConfigDict) -> None:
    """Renders the demo worlds asked for, and names every dataset that is missing."""
    for request in filter(None, config.data.render.split(",")):
        render(request)
    missing = []
    for dataset in dict.fromkeys(d for role in ("train", "target", "eval") for d in parse_datasets(config.data[role])):
        try:
            dataset.root()
        except InputError as error:
            missing.append(str(error))
    if missing:
        raise InputError("\n".join(missing))


def load_data(config: ConfigDict, prepare_footage: bool = True) -> Data:
    """Reads every label and opens every test image before the long work of preparing begins."""
    names = [field.name for field in dataclasses.fields(ReadOptions) if field.name in config.data]
    options = ReadOptions(**{name: config.data[name] for name in names})

    def read(role: str, split: str) -> dict[Dataset, Any]:
        chosen = dataclasses.replace(options, labels=role != "target")
        found = {dataset: dataset.read_for_use(split, chosen) for dataset in parse_datasets(config.data[role])}
        for dataset, records in found.items():
            images = f"{len(records.images):,} images"
            log.info("%s %s: %s", role, dataset, images if role == "target" else inspection.describe(records))
        return found

    sources, targets, tests = read("train", "train"), read("target", "train"), read("eval", "test")
    for dataset, records in sources.items():
        if isinstance(records, SceneSet) and not inspection.counts(records)["boxes"]:
            raise InputError(f"{dataset} has no labelled boxes. Check it with: psjax inspect {dataset}")
    for (dataset, test), source in itertools.product(tests.items(), sources.values()):
        if shared := inspection.shared_images(source, test):
            log.warning("%s is scored on %d images that are trained on with their labels.", dataset, shared)
    for records in tests.values():
        inspection.check_images(records)
    return Data(
        [_prepare(records, labelled=True) for records in sources.values()],
        [
            records if isinstance(records, SceneSet) and not prepare_footage else _prepare(records, labelled=False)
            for records in targets.values()
        ],
        {str(dataset): records for dataset, records in tests.items()},
        list(targets.values()),
    )


def _prepare(records: SceneSet | CropSet, labelled: bool) -> Any:
    if isinstance(records, SceneSet):
        return prepare_scenes(records.scenes)
    return prepare_crops(records.crops, labelled)

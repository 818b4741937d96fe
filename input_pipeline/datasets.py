"""Datasets by name: KIND:PATH."""

import dataclasses
import difflib
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.galleries import has_one_camera, scorable
from input_pipeline.media.files import children
from input_pipeline.readers.categories import listed
from input_pipeline.readers.crops import cuhk03, folders, market_style, msmt17
from input_pipeline.readers.scenes import coco, cuhk_sysu, footage, jta, mot, prw
from input_pipeline.records import UNKNOWN_CAMERA, CropSet, ReadOptions, SceneSet

SCENE_READERS = {"jta": jta, "prw": prw, "cuhk_sysu": cuhk_sysu, "mot": mot, "coco": coco, "footage": footage}
CROP_READERS = {"market1501": market_style, "cuhk03": cuhk03, "msmt17": msmt17, "duke": market_style, "crops": folders}
_READERS: dict[str, ModuleType] = SCENE_READERS | CROP_READERS


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A dataset's kind and place. Nothing is read until it is asked for."""

    kind: str
    path: str

    @classmethod
    def parse(cls, text: str) -> "Dataset":
        kind, _, path = text.strip().partition(":")
        if kind not in _READERS or not path:
            nearest = difflib.get_close_matches(kind.lower(), _READERS, 1)
            hint = f"Did you mean {nearest[0]}:{path or 'PATH'}?" if nearest else f"Kinds: {', '.join(_READERS)}."
            raise InputError(f"{text!r} is not a dataset of the form KIND:PATH. {hint}")
        return cls(kind, path)

    def __str__(self) -> str:
        return f"{self.kind}:{self.path}"

    @property
    def has_scenes(self) -> bool:
        return self.kind in SCENE_READERS

    def root(self) -> Path:
        """The folder with the expected layout: the one named, or its only subfolder that has it."""
        reader, named = _READERS[self.kind], Path(self.path).expanduser()
        if reader.matches(named):
            return named
        nested = [child for child in children(named) if child.is_dir() and reader.matches(child)]
        if len(nested) == 1:
            return nested[0]
        if nested:
            raise InputError(
                f"{named} holds several {self.kind} datasets: {listed(child.name for child in nested)}. Name the one "
                f"to read, as {self.kind}:{named}/NAME, and not the same one for training and for scoring."
            )
        raise InputError(
            f"No {self.kind} dataset at {named.absolute()}\n"
            f"  Expected there: {reader.LAYOUT}\n"
            f"  Get it from: {reader.ORIGIN}\n"
            "  To try psjax without data: python -m psjax.main --config=configs/demo.py"
        )

    def read(self, split: str, options: ReadOptions = ReadOptions()) -> Any:
        """The "train" or "test" split as a SceneSet or a CropSet, which may be empty."""
        records = _READERS[self.kind].read(self.root(), split, options)
        has_queries = isinstance(records, CropSet) and records.queries
        if has_queries and has_one_camera(records) and records.queries[0].camera != UNKNOWN_CAMERA:
            records.notes.append("one camera: matches from the query's own camera count, unlike in the benchmarks")
        return records

    def read_for_use(self, split: str, options: ReadOptions = ReadOptions()) -> Any:
        """Like `read`, but a split without images, or a test split that cannot be scored, is an error."""
        records = self.read(split, options)
        if not records.images:
            reasons = "".join(f" Left out: {count:,} {reason}." for reason, count in (+records.left_out).items())
            raise InputError(f"{self} has no {split} images.{reasons} Expected there: {_READERS[self.kind].LAYOUT}")
        if split == "test" and options.labels and (obstacle := obstacle_to_scoring(records)):
            raise InputError(f"{self} {obstacle}")
        return records


def obstacle_to_scoring(records: SceneSet | CropSet) -> str | None:
    """Why a test split cannot be scored, as the end of a sentence. Scenes without queries are scored on detection."""
    if isinstance(records, SceneSet):
        if not any(len(scene.boxes) for scene in records.scenes):
            return "has no labelled boxes to score against. Label the people in its test images."
        if records.queries and not any(scorable(records)):
            return "has no query whose person is in another image. Mark as queries people who are seen twice."
    elif not records.queries:
        return "has no queries. Scoring needs people with identities, each seen twice."
    elif not any(scorable(records)):
        return (
            "has no query with a match in the gallery. A query needs an identity, by its folder or its name, and "
            "another crop of that person, from another camera if the set has several."
        )
    return None


def parse_datasets(text: str) -> list[Dataset]:
    """A comma-separated list. A comma separates only before KIND:, so paths may hold commas."""
    parts = re.split(r",\s*(?=\w+:)", text.strip().strip(","))
    return [Dataset.parse(part) for part in parts if part.strip()]

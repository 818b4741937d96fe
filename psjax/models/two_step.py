"""Person search in two steps: a detector finds people, and a re-ID network describes their crops."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from input_pipeline.media.images import cut_out, resize_crop
from psjax.models.detectors.catalogue import DETECTORS
from psjax.models.detectors.interface import Detector
from psjax.models.model import SCORE_THRESHOLD, Detections, ImageLike, Model, as_image
from psjax.models.reid import ReidModel
from psjax.networks.conversion import Variables


@dataclasses.dataclass(frozen=True, eq=False)
class TwoStepModel(ReidModel):
    """`network` and `variables` are the second step's. A checkpoint holds the first's as the collection `detector`."""

    kind = "two_step"
    finds_people = True
    images_at_once = 16
    crops_per_device = (16,)  # one size, so that not even rounding depends on who else is in a frame

    detector: Detector = dataclasses.field(kw_only=True)

    @classmethod
    def restored(cls, description: dict[str, Any], variables: Variables, build: Callable[[Any], Any]) -> Model:
        first_step = description["detector"]
        kind = DETECTORS[first_step.get("kind", "detr")]  # 0.6 and earlier had no other
        detector = kind.restored(first_step, variables.get("detector", {}), build)
        second_step = {name: tree for name, tree in variables.items() if name != "detector"}
        return cls(**ReidModel.restored(description, second_step, build).fields(), detector=detector)

    def description(self) -> dict[str, Any]:
        return super().description() | {"detector": {"kind": self.detector.kind} | self.detector.description()}

    def stored_variables(self) -> Variables:
        return self.variables | {"detector": self.detector.variables}

    def in_dtype(self, dtype: str) -> Self:
        return dataclasses.replace(super().in_dtype(dtype), detector=self.detector.in_dtype(dtype))

    def for_crops(self) -> ReidModel:
        return ReidModel(**self.fields())

    def detect_all(
        self, images: Iterable[ImageLike], threshold: float = SCORE_THRESHOLD, branch: int = 0
    ) -> Iterator[Detections]:
        found = self._people(images, threshold)
        while frames := list(itertools.islice(found, self.images_at_once)):
            embeddings = self.embed([crop for _, _, crops in frames for crop in crops], branch=branch)
            parts = np.split(embeddings, np.cumsum([len(boxes) for boxes, _, _ in frames])[:-1])
            for (boxes, scores, _), part in zip(frames, parts, strict=True):
                yield Detections(boxes, scores, part, np.ones(len(scores), np.float32))

    def _people(
        self, images: Iterable[ImageLike], threshold: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
        """Each image's boxes, scores and crops."""
        to_search, to_cut = itertools.tee(as_image(image).copy() for image in images)  # the caller may reuse its array
        for image, (boxes, scores) in zip(to_cut, self.detector.find_all(to_search, threshold), strict=True):
            yield boxes, scores, [resize_crop(cut_out(image, box), self.crop_size) for box in boxes]

"""For each paper, a task of coloured blocks that any working loss term learns. It needs no TensorFlow and no files."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from input_pipeline.batches.prepared import PreparedCrops, PreparedScene
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.search.generalise import LabelledScenes
from psjax.recipes.stage import Learner, Stage
from psjax.training.step import Stepper

_CLOTHES = np.array([[220, 40, 40], [40, 200, 40], [50, 50, 230], [230, 220, 50]])
_LIGHT = np.array([[0, 0, 0], [90, 60, 0], [0, 60, 110]])

Terms = dict[str, float]


class Task(NamedTuple):
    config: ConfigDict
    stage: Stage
    learner: Learner
    batch: Callable[[np.random.Generator], Batch]

    def history(self, steps: int) -> list[Terms]:
        """Each step's metrics."""
        stepper, rng = Stepper(self.stage, self.config), np.random.default_rng(0)
        state, history = stepper.on_devices(stepper.fresh_state(self.learner)), []
        for _ in range(steps):
            state, terms = stepper.step(state, stepper.batch_on_devices(self.batch(rng)))
            history.append({name: float(value) for name, value in jax.device_get(terms).items()})
        assert not any(terms["failures"] for terms in history)
        return history

    def terms_at_ends(self) -> list[Terms]:
        """Their means over the first tenth of the steps, and over the last."""
        history = self.history(self.config.steps)
        ends = history[: len(history) // 10], history[-len(history) // 10 :]
        return [{name: float(np.mean([terms[name] for terms in end])) for name in history[0]} for end in ends]


def search_task(config: ConfigDict) -> Task:
    origin, unread = RECIPES[config.recipe].starting_point(config), _unread()
    labelled = [
        PreparedScene(unread, (64, 48), np.zeros((4, 4)), np.arange(4), unread, np.zeros((0, 4)), i) for i in range(3)
    ]
    stage = LabelledScenes(config, origin[0], labelled)
    return Task(config, stage, stage.start(origin), scenes)


def reid_task(config: ConfigDict) -> Task:
    """Stage 2, for a config with two sources and batches of two people."""
    origin = RECIPES[config.recipe].starting_point(config)
    domain = PreparedCrops([_unread()] * 8, np.arange(8) // 4, np.zeros(8))
    stage = Adaptation(config, origin[0], [domain] * 2, domain, config.steps)
    rows = np.random.default_rng(0).normal(size=(6, origin[0].embedding_size))
    learner = stage.with_classes(stage.start(origin), rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return Task(config, stage, learner, crops)


def scenes(rng: np.random.Generator) -> Batch:
    """Four people, each seen by one of three cameras, with legs of that camera's tint. BRISQUE goes by the person."""
    people, cameras, corners = (
        np.arange(4),
        rng.permutation(np.append([0, 1, 2], rng.integers(3))),
        rng.integers(4, 20, (4, 2)),
    )
    images = rng.integers(20, size=(4, 64, 48, 3))
    for image, person, light, (x, y) in zip(images, people, _LIGHT[cameras], corners, strict=True):
        image[y : y + 22, x : x + 16], image[y + 22 : y + 36, x : x + 16] = _CLOTHES[person], 80 + 1.5 * light
    boxes = np.hstack([corners, np.add(corners, [16, 36])])[:, None].astype(np.float32)
    batch = {"images": images.astype(np.uint8), "sizes": np.tile([64, 48], (4, 1)), "sequences": cameras}
    batch |= {"boxes": boxes, "valid": np.ones((4, 1), bool), "ignored": np.zeros((4, 1), bool)}
    return batch | {"identities": people[:, None], "brisque": np.where(people % 2, 120.0, 5.0)[:, None]}


def crops(rng: np.random.Generator) -> Batch:
    """Two people of each of three domains, in four shots and two views. The colours name a person within a domain."""
    labels = np.tile(np.arange(2).repeat(4), 3).repeat(2)
    images = rng.integers(40, size=(48, 32, 16, 3))
    images[:, :16] += _CLOTHES[labels, None, None] // 2
    images[:, 16:] += 2 * _LIGHT.repeat(16, 0)[:, None, None] * 3 // 4
    return {"images": images.astype(np.uint8), "labels": labels}


def _unread() -> Any:
    """In place of an image or a label that only a stage's own batches read."""
    return None

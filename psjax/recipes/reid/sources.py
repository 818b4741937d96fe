"""The labelled sources' rows in a classifier or a table."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from input_pipeline.batches.prepared import PreparedCrops
from input_pipeline.batches.stored import EncodedImage
from input_pipeline.records import UNLABELLED
from psjax import clustering


def class_starts(sources: Sequence[PreparedCrops]) -> list[int]:
    """Each source's first row, and then the row after the last source's."""
    return [0, *itertools.accumulate(int(source.identities.max()) + 1 for source in sources)]


def identity_rows(source: PreparedCrops, shots: int, embed: Callable[[list[EncodedImage]], np.ndarray]) -> np.ndarray:
    """Each identity's unit mean embedding over up to `shots` evenly spaced crops, or over all if that is 0."""
    chosen = np.flatnonzero(source.identities != UNLABELLED)
    if shots:
        chosen = chosen[np.argsort(source.identities[chosen], kind="stable")]
        people = np.split(chosen, np.flatnonzero(np.diff(source.identities[chosen])) + 1)
        chosen = np.concatenate([crops[:: -(-len(crops) // shots)] for crops in people])
    features = embed([source.images[i] for i in chosen.tolist()])
    return clustering.centroids(features, source.identities[chosen]).astype(np.float32)

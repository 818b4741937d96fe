"""Scoring re-identification by Market-1501's rules, a block of queries at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.galleries import crop_matches
from input_pipeline.records import Crop, CropSet
from psjax.evaluation.predictions import Predictions, image_indices
from psjax.evaluation.ranking import precision_and_rank, similarity_rows, summarise


class Ranking(NamedTuple):
    """One query's result."""

    query: Crop
    similarity: np.ndarray  # to each gallery crop; -inf for those that do not count
    positives: np.ndarray


def score_crops(predictions: Predictions, records: CropSet, rerank: bool = False) -> dict[str, float]:
    """mAP and CMC at 1, 5 and 10, optionally after k-reciprocal re-ranking."""
    return summarise(query_results(predictions, records, rerank))


def query_results(predictions: Predictions, records: CropSet, rerank: bool = False) -> list[tuple[float, float]]:
    """The average precision and first rank of each query that has a match."""
    results = [
        precision_and_rank(r.similarity, r.similarity[r.positives]) for r in rankings(predictions, records, rerank)
    ]
    if not results:
        raise InputError("No query has a match in the gallery. A person needs crops from two cameras, or two crops.")
    return results


def rankings(predictions: Predictions, records: CropSet, rerank: bool = False) -> Iterator[Ranking]:
    """Leaves out the crops that do not count for a query, and skips a query with no match."""
    gallery = _features(predictions, "gallery", records.crops)
    queries = _features(predictions, "query", records.queries)
    if rerank:
        from psjax.evaluation.reranking import reranked_rows  # scipy.sparse is slow to import
    rows = reranked_rows(queries, gallery) if rerank else similarity_rows(queries, gallery)
    for query, similarity, (positives, excluded) in zip(records.queries, rows, crop_matches(records), strict=True):
        similarity[excluded] = -np.inf
        if len(positives):
            yield Ranking(query, similarity, positives)


def _features(predictions: Predictions, part: str, crops: Sequence[Crop]) -> np.ndarray:
    """The features in the dataset's order. Rows for other images, such as junk, are passed over."""
    places = image_indices(predictions[f"{part}_images"], [crop.name for crop in crops])
    rows = np.flatnonzero(places >= 0)
    counts = np.bincount(places[rows], minlength=len(crops))
    if (odd := np.flatnonzero(counts != 1)).size:
        raise InputError(
            f"{part}_images names {crops[odd[0]].name} {counts[odd[0]]} times. Give one row for each {part} image."
        )
    features, order = predictions[f"{part}_features"], rows[np.argsort(places[rows])]
    return features if np.array_equal(order, np.arange(len(features))) else features[order]

"""Scoring detection and person search as the evaluators of OIM, NAE and SeqNet do."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from input_pipeline.common.boxes import iou
from input_pipeline.common.errors import InputError
from input_pipeline.galleries import searched_scenes
from input_pipeline.records import UNLABELLED, Query, SceneSet
from psjax.evaluation import context
from psjax.evaluation.predictions import WEIGHTING, Predictions, image_indices
from psjax.evaluation.ranking import precision_and_rank, similarity_rows, summarise

SCORE_THRESHOLD = 0.5
CLEANED_SCORE_THRESHOLD = 0.9
MATCH_IOU = 0.5


@dataclasses.dataclass(frozen=True)
class Gallery:
    """G detections, ordered by scene."""

    scenes: np.ndarray  # [G], indices into the set
    boxes: np.ndarray
    scores: np.ndarray
    features: np.ndarray
    score_weighting: bool = True

    def select(self, rows: np.ndarray) -> "Gallery":
        return Gallery(
            self.scenes[rows], self.boxes[rows], self.scores[rows], self.features[rows], self.score_weighting
        )

    def starts(self, scene_count: int) -> np.ndarray:
        """Scene i has rows starts[i] to starts[i + 1]."""
        return np.searchsorted(self.scenes, np.arange(scene_count + 1))


class Ranking(NamedTuple):
    """One query's result."""

    query: Query
    similarity: np.ndarray  # [G], -inf outside the query's gallery
    positives: np.ndarray  # the rows that are the person
    targets: int  # how many there are to find


def gallery_of(predictions: Predictions, records: SceneSet) -> Gallery:
    """The detections that reach the score threshold."""
    scenes = image_indices(predictions["gallery_images"], [scene.name for scene in records.scenes])
    if (scenes < 0).any():
        raise InputError(
            f"The predictions name {predictions['gallery_images'][scenes.argmin()]}, which is not one test image "
            f"of this dataset. Its names look like {records.scenes[0].name}."
        )
    if len(predictions["query_features"]) != len(records.queries):
        raise InputError(
            f"The predictions have {len(predictions['query_features'])} query_features and the dataset has "
            f"{len(records.queries)} queries. Give one for each, in the dataset's order."
        )
    boxes, scores = predictions["gallery_boxes"].astype(np.float64), predictions["gallery_scores"]
    rows = np.lexsort((-scores, scenes))
    gallery = Gallery(scenes, boxes, scores, predictions["gallery_features"], bool(predictions.get(WEIGHTING, True)))
    return gallery.select(rows[scores[rows] >= SCORE_THRESHOLD])


def score_scenes(
    predictions: Predictions,
    records: SceneSet,
    cross_camera: bool = False,
    cleaned_gallery: bool = False,
    cbgm: bool = False,
) -> dict[str, float]:
    """Search and detection metrics; only the latter if the set has no queries.

    Args:
        cross_camera: leave out every scene of the query's own camera.
        cleaned_gallery: search as the first paper's code does, which is not comparable with other work: only
            scores of 0.9 or more, and, where a query searches the whole set, only detections of labelled people.
        cbgm: revise the best matches by who else is in both scenes.
    """
    gallery = gallery_of(predictions, records)
    detection = score_detection(gallery, records)
    if not records.queries:
        return detection
    if cleaned_gallery:
        gallery = gallery.select(gallery.scores >= CLEANED_SCORE_THRESHOLD)
        if records.queries[0].gallery is None:
            gallery = gallery.select(_shows_labelled_person(gallery, records))
    results = []
    for ranking in rankings(gallery, predictions["query_features"], records, cross_camera, cbgm):
        precision, rank = precision_and_rank(ranking.similarity, ranking.similarity[ranking.positives])
        results.append((precision * len(ranking.positives) / ranking.targets, rank))
    if not results:
        raise InputError("No query's person appears in its gallery. Across cameras, people must be seen by two.")
    return summarise(results) | detection


def _overlaps(gallery: Gallery, records: SceneSet) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each scene with both people and detections: its rows, its identities and the IoU [people, rows]."""
    starts = gallery.starts(len(records.scenes))
    for scene, start, stop in zip(records.scenes, starts[:-1], starts[1:], strict=True):
        if len(scene.boxes) and stop > start:
            yield (
                slice(start, stop),
                scene.identities,
                iou(scene.boxes[:, None].astype(float), gallery.boxes[start:stop]),
            )


def score_detection(gallery: Gallery, records: SceneSet) -> dict[str, float]:
    """A detection and a person match when each is the other's best partner, at an IoU of 0.5 or more."""
    matched = np.zeros(len(gallery.scores), bool)
    for rows, _, overlap in _overlaps(gallery, records):
        mutual = overlap.argmax(1)[overlap.argmax(0)] == np.arange(overlap.shape[1])
        matched[rows] = mutual & (overlap.max(0) >= MATCH_IOU)
    recall = float(matched.sum() / max(sum(len(scene.boxes) for scene in records.scenes), 1))
    precision, _ = precision_and_rank(gallery.scores, gallery.scores[matched])
    return {"detection_ap": 100 * precision * recall, "detection_recall": 100 * recall}


def _shows_labelled_person(gallery: Gallery, records: SceneSet) -> np.ndarray:
    shows = np.zeros(len(gallery.scores), bool)
    for rows, identities, overlap in _overlaps(gallery, records):
        shows[rows] = (overlap.max(0) >= MATCH_IOU) & (identities[overlap.argmax(0)] != UNLABELLED)
    return shows


def rankings(
    gallery: Gallery, query_features: np.ndarray, records: SceneSet, cross_camera: bool = False, cbgm: bool = False
) -> Iterator[Ranking]:
    """The ranking of each query that has a target. Similarity is as a rule weighted by the detection's score."""
    starts = gallery.starts(len(records.scenes))
    galleries = searched_scenes(records, cross_camera)
    weighted = gallery.features * gallery.scores[:, None] if gallery.score_weighting else gallery.features
    similarities = similarity_rows(query_features, weighted)
    for query, own, similarity, searched in zip(records.queries, query_features, similarities, galleries, strict=True):
        if query.gallery is None and not cross_camera:
            similarity[starts[query.scene] : starts[query.scene + 1]] = -np.inf
        else:
            similarity[~searched[gallery.scenes]] = -np.inf
        if cbgm:
            reach = context.WHOLE_SET if query.gallery is None else context.LISTED_GALLERY
            rows = slice(starts[query.scene], starts[query.scene + 1])
            company = context.context_of(own, query.box, gallery.boxes[rows], gallery.features[rows], reach.people)
            context.revise(similarity, company, weighted, gallery.scenes, reach.detections)
        wanted = searched[query.target_scenes]
        if wanted.any():
            # As in SeqNet, a scene listed twice is searched once and is two targets.
            scenes, first = np.unique(query.target_scenes[wanted], return_index=True)
            positives = _best_matches(gallery, starts, similarity, scenes, query.target_boxes[wanted][first])
            yield Ranking(query, similarity, positives, int(wanted.sum()))


def _best_matches(
    gallery: Gallery, starts: np.ndarray, similarity: np.ndarray, scenes: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """In each scene, the most similar detection that overlaps the person's box enough, if there is one."""
    counts = starts[scenes + 1] - starts[scenes]
    target = np.repeat(np.arange(len(scenes)), counts)
    rows = np.arange(len(target)) + (starts[scenes] - np.cumsum(counts) + counts)[target]
    boxes = boxes.astype(float)
    sides = boxes[:, 2:] - boxes[:, :2]
    threshold = np.minimum(MATCH_IOU, sides.prod(1) / (sides + 10).prod(1))  # lower for tiny people
    close = iou(gallery.boxes[rows], boxes[target]) >= threshold[target]
    rows, target = rows[close], target[close]
    order = np.argsort(-similarity[rows], kind="stable")
    return rows[order[np.unique(target[order], return_index=True)[1]]]

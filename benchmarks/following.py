"""Scores an index against labels that hold across cameras: its sightings, its people, searches, and absent people.

python -m benchmarks.following INDEX LABELS.json [--full]

LABELS.json is COCO with `person_id`, `camera` and marked queries. Its images are frames of the indexed videos, which
are named after their cameras. Only some frames need labels; a sighting with no labelled detection cannot be judged.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import average_precision_score

from input_pipeline.common.arrays import unit_rows
from input_pipeline.common.boxes import clip_boxes, iou
from input_pipeline.media.images import cut_out, read_image
from input_pipeline.media.video import Video
from psjax.clustering.corrections import corrected_by_group, corrections_from
from psjax.index.adding.summarising import appearances_in, with_appearances, without_embeddings
from psjax.index.footage import frames_of
from psjax.index.writer import IndexWriter, create_index
from psjax.inference.searching import search
from psjax.matching.opened_index import Index
from psjax.matching.views import embed_picture

Query = tuple[int, list[str], np.ndarray]  # a person, the other cameras, and an embedding

_SAME_BOX = 0.5  # IoU
_LARGEST, _TOP = 12, 10


def _box(annotation: dict[str, Any]) -> np.ndarray:
    x, y, width, height = annotation["bbox"]
    return np.array([x, y, x + width, y + height], float)


def match_labels(index: Index, labels: dict[str, Any], root: Path) -> dict[int, int]:
    """For each annotation on which a detection lies, by its id, that detection's sighting."""
    matches = {}
    for video in index.catalogue.sources.values():
        images = [image for image in labels["images"] if image["camera"] == video.path.stem]
        if not images:
            continue
        rows, sightings = index.rows_in(video)
        frames = np.stack([frame.image[::8, ::8].astype(np.int16) for frame in Video(video.path).sampled(1)])
        for image in images:
            frame = np.abs(frames - read_image(root / image["file_name"])[::8, ::8]).mean((1, 2, 3)).argmin()
            own = np.flatnonzero(rows["frame"] == frame)
            there = [each for each in labels["annotations"] if each["image_id"] == image["id"]]
            overlaps = iou(rows["box"][own][:, None], np.array(list(map(_box, there))).reshape(-1, 4))
            for i, j in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
                if overlaps[i, j] >= _SAME_BOX:
                    matches[there[j]["id"]] = int(sightings[own[i]])
    return matches


def with_only(index: Index, kept: np.ndarray, folder: Path) -> Index:
    """A new index of some sightings, whose corrections and thresholds know nothing of the others."""
    create_index(folder, index.header)
    with IndexWriter(folder) as writer:
        for source in index.catalogue.sources.values():
            observations = index.observations(source)
            own = index.sightings.of_source(source)
            tracks = index.sightings.tracks[own][kept[own]]
            if observations and len(tracks):
                rows = observations.rows[np.isin(observations.rows["track"], tracks)]
                some = with_appearances(without_embeddings(rows, [], []), appearances_in(observations))
                writer.put_observations(source, some)
        writer.commit()
    return Index(folder)


def full_appearances(index: Index) -> np.ndarray:
    """[S, E], as if the index held a float embedding of every detection. It reads the footage again."""
    table = index.sightings
    sums = np.zeros((len(table), table.embedding_size), np.float32)
    for source in index.catalogue.sources.values():
        rows, sightings = index.rows_in(source)
        for frame, image in frames_of(index, source, np.unique(rows["frame"]).tolist()):
            own = rows["frame"] == frame
            boxes, _ = clip_boxes(rows["box"][own], *image.shape[:2])
            sums[sightings[own]] += rows["score"][own, None] * index.model.embed(image, boxes)
    means = sums / (table.records["score"] * table.counts)[:, None]
    if not index.header.per_camera:
        return unit_rows(means)
    groups = list(zip(index.camera_of_sighting.tolist(), table.records["light"].tolist(), strict=True))
    return corrected_by_group(
        means, groups, corrections_from(means, groups, index.model.parts, table.records["weight"])
    )


def mean_average_precision(index: Index, appearances: np.ndarray, votes: np.ndarray, queries: list[Query]) -> float:
    """Of the labelled detections in the searched cameras, each ranked by its sighting's similarity."""
    precisions = []
    for person, cameras, embedding in queries:
        searched = np.flatnonzero(np.isin(index.camera_of_sighting, list(map(index.camera_named, cameras))))
        similarities = (appearances @ unit_rows(np.atleast_2d(embedding).sum(0)) * index.factors)[searched]
        right, wrong = votes[searched, person], votes[searched].sum(1) - votes[searched, person]
        is_right = np.arange(right.sum() + wrong.sum()) < right.sum()
        precisions.append(average_precision_score(is_right, [*similarities.repeat(right), *similarities.repeat(wrong)]))
    return float(np.mean(precisions))


def score_groups(index: Index, votes: np.ndarray) -> None:
    counts, people = index.sightings.counts, index.person_of_sighting
    print(f"{counts.sum():,} detections, {votes.sum():,} on labelled boxes; {len(counts):,} sightings")
    print(index.thresholds)
    often = votes[votes.sum(1) > 1]
    print(
        f"a sighting's labelled detections that are one person: {votes.max(1).sum() / votes.sum():.1%}; in the "
        f"{len(often)} sightings with two or more: {often.max(1).sum() / often.sum():.1%}"
    )
    largest = np.array([votes[people == person].sum(0) for person in range(1, _LARGEST + 1)])
    print(
        f"{people.max()} people; the {_LARGEST} largest hold {counts[people <= _LARGEST].sum() / counts.sum():.1%} of "
        f"the detections and {largest.sum() / votes.sum():.1%} of the labelled ones, are "
        f"{largest.max(1).sum() / largest.sum():.1%} pure, and are mostly {largest.argmax(1)}"
    )


def score_searches(index: Index, votes: np.ndarray, queries: list[Query]) -> None:
    judged = votes.sum(1) > 0
    right: list[list[int]] = [[] for _ in votes.T]
    unjudged, missed, refused = [], list[bool](), list[bool]()
    with tempfile.TemporaryDirectory() as folder:
        # An unjudged sighting may be the person, so both galleries do without those.
        present = with_only(index, judged, Path(folder, "all"))
        absent = [with_only(index, judged & (own == 0), Path(folder, str(i))) for i, own in enumerate(votes.T)]
        for person, cameras, embedding in queries:
            hits = search(index, embeddings=embedding, cameras=cameras, top=300)
            ranked = np.array([index.sightings.with_id(hit.id) for hit in hits])
            right[person].append(int((votes[ranked[judged[ranked]][:_TOP]].argmax(1) == person).sum()))
            unjudged.append(np.count_nonzero(~judged[ranked[:_TOP]]))
            for gallery, outcomes in ((present, missed), (absent[person], refused)):
                outcomes.append(not search(gallery, embeddings=embedding, cameras=cameras, top=1)[0].stands_out)
    there = np.bincount(votes[judged].argmax(1))
    print(f"  right among the {_TOP} best judged, by person: {', '.join(f'{np.mean(own):.1f}' for own in right)}")
    print(f"  each one's judged sightings, in all cameras: {there}; unjudged among the best: {np.mean(unjudged):.1f}")
    print(f"  queries with 8 or more right: {np.mean(np.concatenate(right) >= 8):.1%} of {len(queries)}")
    print(
        f"  nothing stands out for {np.mean(refused):.1%} of absent people, and {np.mean(missed):.1%} of present ones"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--full", action="store_true", help="compare with a float embedding of every detection")
    options = parser.parse_args()
    index, labels, root = Index(options.index), json.loads(options.labels.read_text()), options.labels.parent
    names = sorted({annotation["person_id"] for annotation in labels["annotations"]})
    matches, images = match_labels(index, labels, root), {image["id"]: image for image in labels["images"]}
    votes = np.zeros((len(index.sightings), len(names)), int)  # how many of a sighting's detections are each person
    for annotation in (each for each in labels["annotations"] if each["id"] in matches):
        votes[matches[annotation["id"]], names.index(annotation["person_id"])] += 1
    score_groups(index, votes)
    queries: dict[str, list[Query]] = defaultdict(list)
    for annotation in (each for each in labels["annotations"] if each.get("query")):
        entry, box = images[annotation["image_id"]], _box(annotation)
        scene, own = read_image(root / entry["file_name"]), index.camera_named(entry["camera"])
        asked = names.index(annotation["person_id"]), [name for i, name in enumerate(index.camera_names) if i != own]
        queries["a scene and a box"].append((*asked, embed_picture(index, "", scene, box).embedding))
        queries["a crop"].append((*asked, embed_picture(index, "", cut_out(scene, box), None).embedding))
        if (sighting := matches.get(annotation["id"])) is not None:  # as `like` does, also where it is left out
            views = min(index.sightings.counts[sighting], 2)
            queries["the sighting there"].append((*asked, index.appearances.of([sighting] * views)))
    full = full_appearances(index) if options.full else None
    for kind, own_queries in queries.items():
        print(f"searching the other cameras by {kind}:")
        stored = index.appearances.of(np.arange(len(votes)))
        print(f"  mAP: {mean_average_precision(index, stored, votes, own_queries):.2%}")
        if full is not None:
            print(f"  with full embeddings: {mean_average_precision(index, full, votes, own_queries):.2%}")
        score_searches(index, votes, own_queries)


if __name__ == "__main__":
    main()

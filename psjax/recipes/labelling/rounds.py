"""Labelling a target with several cameras: its people once, their identities each round, and a last review.

Axes: T tracks, M of them chosen, C cameras, L table rows, P proxies, E features.
"""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.common.arrays import spread, unit_rows
from input_pipeline.common.errors import InputError
from input_pipeline.records import UNLABELLED
from psjax import clustering
from psjax.clustering.corrections import Corrections, Part, corrected_by_group, corrections_from, length_weight
from psjax.models.model import Model
from psjax.recipes.labelling import steadiness
from psjax.recipes.labelling.clusters import cluster, cluster_counts, cluster_sheet, sample_members, uses_linkage
from psjax.recipes.labelling.people import People, find_people
from psjax.recipes.labelling.target import Target
from psjax.recipes.stage import ClusterSummary, Labels, NeedsOtherSettings
from psjax.runtime.devices import across_processes

MIN_TRACKS = 16
_HELD_OUT_SHARE, _ENOUGH_HELD_OUT, _MOST_HELD_OUT = 0.08, 30, 200
_SHORTEST_TRACK = 3  # detections
_CROPS_FOR_A_TRACK = 4  # a round clusters so many more crops than tracks
_GALLERY_CROPS = 3000  # among which the held-out tracks are looked up
_SHOWN_CLUSTERS, _SHOWN_CROPS = 48, 10

log = logging.getLogger(__name__)

# (model, people, the rows to embed, the part of each to show) -> raw embeddings [rows, E]
Embed = Callable[[Model, People, np.ndarray, np.ndarray], np.ndarray]


class ProxyTable(NamedTuple):
    of_tracks: np.ndarray  # [T], from 0, or UNLABELLED
    rows: np.ndarray  # [P, E]: each proxy's mean, and then any outliers
    clusters: np.ndarray  # [P]; an outlier is a cluster of its own
    cameras: np.ndarray  # [P]


class Round(NamedTuple):
    identities: np.ndarray  # [T], from 0, or UNLABELLED
    rows: np.ndarray  # [L, E]: each cluster's mean, and then each outlier
    seen: np.ndarray  # [C, L], the rows that each camera has seen
    proxies: ProxyTable
    counts: dict[str, int]
    picture: np.ndarray | None


class Embedded(NamedTuple):
    """Some tracks as one model sees them."""

    tracks: np.ndarray  # [M]
    raw: np.ndarray  # [M, E], the mean of each one's views
    features: np.ndarray  # [M, E], corrected for their cameras if the model is `per_camera`
    corrections: Corrections | None


@dataclasses.dataclass(frozen=True)
class Rounds:
    """What a stage does between its epochs, given how it embeds.

    Attributes:
        views: the crops that are embedded of a track in a round.
        guided: whether the finder's embeddings have a say in the clusters, beside the model's.
    """

    config: ConfigDict
    target: Target
    embed: Embed
    views: int
    guided: bool = False

    @property
    def _views(self) -> int:
        return self.views if self.target.scenes else 1

    def survey(self, finder: Model, crop_size: tuple[int, int]) -> Labels:
        """The people, and those of them who are held out of training."""
        log.info("Cameras: %s", ", ".join(self.target.camera_names))
        people = find_people(finder, self.target, self.config.adapt, crop_size)
        name = self.config.data.target
        count = len(people.cameras)
        if count < MIN_TRACKS:
            found = f"Only {count} tracks of people were" if count else "Nobody was"
            raise InputError(
                f"{found} found in the {len(self.target.cameras):,} images of {name}, and adapting needs {MIN_TRACKS} "
                "or more. Add footage in which people walk about, or lower adapt.confident or adapt.min_height."
            )
        spared = np.clip(int(_HELD_OUT_SHARE * count), min(_ENOUGH_HELD_OUT, count // 3), _MOST_HELD_OUT)
        held_out = np.random.default_rng(0).permutation(count) < spared  # for every seed, so that runs can be compared
        looks = np.zeros((count, 0), np.float16)
        if self.guided:
            looks, _ = _corrected(people, np.arange(count), people.looks.astype(np.float32), finder.parts)
        return people.as_labels() | {"held_out": held_out, "looks": looks.astype(np.float16)}

    def relabel(self, model: Model, labels: Labels, epoch: int) -> Round:
        people = People.of(labels)
        embedded = self.embedded(model, labels, np.random.default_rng((self.config.seed, epoch)))
        tracks = embedded.tracks
        clusters = self.clusters(people, embedded)
        cameras = people.cameras[tracks]
        self._require_two_clusters(clusters, cameras, epoch)

        counts = {"tracks": len(tracks)} | cluster_counts(clusters)
        is_outlier = clusters == clustering.OUTLIER
        table_rows = np.where(is_outlier, counts["clusters"] + np.cumsum(is_outlier) - 1, clusters)
        is_used = ~is_outlier | self.config.adapt.outliers
        seen = np.zeros((len(self.target.camera_names), table_rows.max() + 1), bool)
        seen[cameras, table_rows] = is_used
        learned = embedded.raw[:, : model.learned_size]

        pairs, proxy_of = np.unique([table_rows[is_used], cameras[is_used]], axis=1, return_inverse=True)
        identities, proxies = np.full((2, len(people.cameras)), UNLABELLED, np.int32)
        identities[tracks] = clusters
        proxies[tracks[is_used]] = np.where(is_outlier[is_used], UNLABELLED, proxy_of)
        table = ProxyTable(proxies, clustering.centroids(learned[is_used], proxy_of), *pairs.astype(np.int32))
        pictured = [
            [people.crop(_middle_row(people, tracks[i])).decoded() for i in own] for own in sample_members(clusters)
        ]
        rows = clustering.centroids(learned, table_rows)
        return Round(identities, rows, seen, table, counts, cluster_sheet(pictured))

    def embedded(self, model: Model, labels: Labels, rng: np.random.Generator, most: int | None = None) -> Embedded:
        """Tracks that are not held out. The cap bounds a round's time and memory, however long the footage."""
        people = People.of(labels)
        most = most or self.config.adapt.tracks * (1 if self.target.scenes else _CROPS_FOR_A_TRACK)
        tracks = np.sort(rng.permutation(np.flatnonzero(self._is_learnt_from(people, labels)))[:most])
        rows = people.crop_rows[np.isin(people.tracks[people.crop_rows], tracks)]
        # All tracks prefer the same images, so that few are needed.
        rows = rows[np.lexsort((rng.random(len(self.target.cameras))[people.images[rows]], people.tracks[rows]))]
        place = np.arange(len(rows)) - np.searchsorted(people.tracks[rows], people.tracks[rows])
        rows = np.sort(rows[place < self._views])
        views = self.views_of(model, people, rows, np.full(len(rows), steadiness.WHOLE))
        raw = clustering.centroids(views, np.searchsorted(tracks, people.tracks[rows]))
        if not model.per_camera:
            return Embedded(tracks, raw, raw, None)
        return Embedded(tracks, raw, *_corrected(people, tracks, raw, model.parts))

    def _is_learnt_from(self, people: People, labels: Labels) -> np.ndarray:
        """[T]. In video, a very short track is mostly a part of someone half hidden."""
        scenes = self.target.scenes
        is_free = ~labels["held_out"]
        is_long = is_free & (people.lengths >= _SHORTEST_TRACK)
        is_video = scenes is not None and all(scene.seconds is not None for scene in scenes)
        return is_long if is_video and is_long.sum() >= MIN_TRACKS else is_free

    def views_of(self, model: Model, people: People, rows: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """Raw embeddings of these detections, each showing its part."""

        def embed(share: Sequence[int]) -> dict[str, np.ndarray]:
            return {"features": self.embed(model, people, rows[share], parts[share])}

        return across_processes(embed, range(len(rows)))["features"]

    def clusters(self, people: People, embedded: Embedded) -> np.ndarray:
        tracks, features = embedded.tracks, embedded.features
        if self.guided:
            features = np.hstack([features, unit_rows(people.looks[tracks].astype(np.float32))])
        in_scenes = bool(self.target.scenes)
        return cluster(features, people.seen_in[tracks], self.config.clustering, in_scenes, people.cameras[tracks])

    def summaries(
        self, people: People, tracks: np.ndarray, clusters: np.ndarray
    ) -> tuple[dict[str, int], list[ClusterSummary]]:
        """Counts, and the largest clusters, for the review."""
        names, lengths = self.target.camera_names, people.lengths
        members = [tracks[clusters == label] for label in range(clusters.max() + 1)]
        members.sort(key=lambda own: -lengths[own].sum())
        summaries = []
        for own in members[:_SHOWN_CLUSTERS]:
            cameras, sizes = np.unique(people.cameras[own], return_counts=True)
            shown = spread(own[np.argsort(people.cameras[own], kind="stable")].tolist(), _SHOWN_CROPS)
            crops = [
                (names[people.cameras[track]], people.crop(_middle_row(people, track)).decoded()) for track in shown
            ]
            by_camera = {names[camera]: int(size) for camera, size in zip(cameras, sizes, strict=True)}
            summaries.append(ClusterSummary(int(lengths[own].sum()), by_camera, crops))
        counts = {"cameras": len(names), "images": len(self.target.cameras), "detections": int(lengths.sum())}
        counts |= {"tracks": len(lengths), "clusters": len(members)}
        counts["clusters in several cameras"] = sum(len(set(people.cameras[own])) > 1 for own in members)
        return counts, summaries

    def _require_two_clusters(self, clusters: np.ndarray, cameras: np.ndarray, epoch: int) -> None:
        """A crop is told from the other clusters of its own camera, so some camera must have seen two."""
        is_clustered = clusters != clustering.OUTLIER
        camera_of_pair, _ = np.unique([cameras[is_clustered], clusters[is_clustered]], axis=1)
        if np.bincount(camera_of_pair, minlength=1).max() >= 2:
            return
        counts = cluster_counts(clusters)
        if uses_linkage(self.config.clustering, in_scenes=bool(self.target.scenes)):
            advice = "raise clustering.join"
        elif 2 * counts["outliers"] > len(clusters):
            advice = "raise clustering.eps"
        else:
            advice = "lower clustering.k1 or clustering.eps"
        raise NeedsOtherSettings(
            f"Round {epoch + 1} found {counts['clusters']} clusters and {counts['outliers']} outliers, and no camera "
            f"has seen two clusters. Lower clustering.min_samples, {advice}, or add footage in a new run.",
            *(f"clustering.{name}" for name in self.config.clustering),
        )

    def steadiness(self, model: Model, labels: Labels) -> np.ndarray:
        """That of each held-out track."""
        gallery = self.embedded(model, labels, np.random.default_rng(0), _GALLERY_CROPS // self._views)
        people, held_out = People.of(labels), np.flatnonzero(labels["held_out"])
        pairs = [_view_pairs(_kept_rows(people, track), self._views) for track in held_out.tolist()]
        tracks = held_out.repeat(self._views)
        parts = np.repeat([steadiness.UPPER, steadiness.LOWER], len(tracks))
        views = self.views_of(model, people, np.hstack(pairs).ravel(), parts)
        if gallery.corrections:
            views = corrected_by_group(views, 2 * people.groups(tracks), gallery.corrections)
        upper, lower = np.split(views, 2)
        cameras = people.cameras
        shares = steadiness.shared_matches(upper, lower, cameras[tracks], gallery.features, cameras[gallery.tracks])
        return shares.reshape(len(held_out), -1).mean(1)


def _view_pairs(rows: np.ndarray, count: int) -> np.ndarray:
    """[2, count] of a track's rows: evenly spaced ones, each with the one half the track further on."""
    first = np.arange(count) * len(rows) // count
    return rows[np.stack([first, first + len(rows) // 2]) % len(rows)]


def _kept_rows(people: People, track: int) -> np.ndarray:
    return people.crop_rows[people.tracks[people.crop_rows] == track]


def _middle_row(people: People, track: int) -> int:
    rows = _kept_rows(people, track)
    return int(rows[len(rows) // 2])


def _corrected(
    people: People, tracks: np.ndarray, raw: np.ndarray, parts: Sequence[Part]
) -> tuple[np.ndarray, Corrections]:
    groups = people.groups(tracks)
    corrections = corrections_from(raw, groups, parts, length_weight(people.lengths[tracks]))
    return corrected_by_group(raw, groups, corrections), corrections

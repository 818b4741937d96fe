"""Labelling a target whose cameras are domains: its people once, their identities each round, and a last review.

Axes: T tracks, M of them chosen, C domains, L table rows, E features.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.common.arrays import spread, unit_rows
from input_pipeline.common.errors import InputError
from input_pipeline.records import UNLABELLED
from psjax import clustering
from psjax.models.model import Model
from psjax.recipes.labelling import steadiness
from psjax.recipes.labelling.clusters import cluster, cluster_counts, cluster_sheet, sample_members, uses_linkage
from psjax.recipes.labelling.people import People, find_people
from psjax.recipes.labelling.target import Target
from psjax.recipes.stage import ClusterSummary, Labels, NeedsOtherSettings, Review
from psjax.runtime.devices import across_processes

MIN_TRACKS = 16
_HELD_OUT_SHARE, _ENOUGH_HELD_OUT, _MOST_HELD_OUT = 0.08, 30, 200
_SHOWN_CLUSTERS, _SHOWN_CROPS = 48, 10

# (model, people, a domain's kept crops to measure it by, its rows to embed, the part of each to show) -> [rows, E]
Embed = Callable[[Model, People, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Round(NamedTuple):
    identities: np.ndarray  # [T], from 0, or UNLABELLED
    rows: np.ndarray  # [L, E]: each cluster's mean, and then each outlier
    seen: np.ndarray  # [C, L], the rows that each domain has seen
    counts: dict[str, int]
    picture: np.ndarray | None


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

    def survey(self, finder: Model, before: Model, crop_size: tuple[int, int]) -> Labels:
        """The people, those of them who are held out of training, and the steadiness of the model `before`."""
        people = find_people(finder, self.target, self.config.adapt, crop_size)
        name = self.config.data.target
        count = len(people.cameras)
        if count < MIN_TRACKS:
            found = f"Only {count} tracks of people were" if count else "Nobody was"
            raise InputError(
                f"{found} found in the {len(self.target.cameras):,} images of {name}, and adapting needs {MIN_TRACKS} "
                "or more. Add footage in which people walk about, or lower adapt.confident or adapt.min_height."
            )
        spared = np.clip(int(_HELD_OUT_SHARE * count), min(_ENOUGH_HELD_OUT, count // 5), _MOST_HELD_OUT)
        held_out = np.random.default_rng(0).permutation(count) < spared  # for every seed, so that runs can be compared
        labels = people.as_labels() | {"held_out": held_out}
        return labels | {"before": self._steadiness(before, labels)[0]}

    def relabel(self, model: Model, labels: Labels, epoch: int) -> Round:
        people = People.of(labels)
        tracks, rows = self._chosen(people, labels["held_out"], np.random.default_rng((self.config.seed, epoch)))
        features = _track_means(people, rows, self._embedded(model, people, rows))
        clusters = self._clusters(people, tracks, features)
        domains = people.domains[tracks]
        self._require_two_clusters(clusters, domains, epoch)

        counts = {"tracks": len(tracks)} | cluster_counts(clusters)
        is_outlier = clusters == clustering.OUTLIER
        table_rows = np.where(is_outlier, counts["clusters"] + np.cumsum(is_outlier) - 1, clusters)
        seen = np.zeros((people.domains.max() + 1, table_rows.max() + 1), bool)
        seen[domains, table_rows] = ~is_outlier | self.config.adapt.outliers
        identities = np.full(len(people.cameras), UNLABELLED, np.int32)
        identities[tracks] = clusters
        pictured = [
            [people.crop(_middle_row(people, tracks[i])).decoded() for i in own] for own in sample_members(clusters)
        ]
        table = clustering.centroids(features[:, : model.learned_size], table_rows)
        return Round(identities, table, seen, counts, cluster_sheet(pictured))

    def review(self, model: Model, labels: Labels) -> Review:
        people, names = People.of(labels), self.target.camera_names
        after, tracks, features = self._steadiness(model, labels)
        clusters, lengths = self._clusters(people, tracks, features), np.diff(people.seen_in.indptr)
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
        return Review(labels["before"], after, counts, summaries)

    def _chosen(self, people: People, held_out: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A round's tracks [M] and their rows. The cap bounds a round's time and memory, however long the footage."""
        tracks = np.sort(rng.permutation(np.flatnonzero(~held_out))[: self.config.adapt.tracks])
        rows = people.crop_rows[np.isin(people.tracks[people.crop_rows], tracks)]
        # All tracks prefer the same images, so that few are needed.
        rows = rows[np.lexsort((rng.random(len(self.target.cameras))[people.images[rows]], people.tracks[rows]))]
        place = np.arange(len(rows)) - np.searchsorted(people.tracks[rows], people.tracks[rows])
        return tracks, np.sort(rows[place < self.views])

    def _embedded(self, model: Model, people: People, rows: np.ndarray, parts: np.ndarray | None = None) -> np.ndarray:
        """Each row's embedding by its own domain's statistics."""
        parts = np.full(len(rows), steadiness.WHOLE) if parts is None else parts
        domains, kept = people.domains[people.tracks[rows]], people.kept_by_domain()
        order = np.lexsort((rows, domains))

        def embed(share: list[int]) -> dict[str, np.ndarray]:
            chosen = ((domain, order[domains[order] == domain]) for domain in share)
            found = [self.embed(model, people, kept[d], rows[i], parts[i]) for d, i in chosen]
            return {"features": np.concatenate(found)}

        return across_processes(embed, np.unique(domains).tolist())["features"][np.argsort(order)]  # type: ignore[arg-type]

    def _clusters(self, people: People, tracks: np.ndarray, features: np.ndarray) -> np.ndarray:
        features = _centred(features, features, people.domains[tracks], people.domains[tracks])
        if self.guided:
            features = np.hstack([features, unit_rows(people.looks[tracks].astype(np.float32))])
        return cluster(features, people.seen_in[tracks], self.config.clustering, in_scenes=bool(self.target.scenes))

    def _require_two_clusters(self, clusters: np.ndarray, domains: np.ndarray, epoch: int) -> None:
        """The loss tells a crop only from the clusters of its own camera, so some camera must have seen two."""
        is_clustered = clusters != clustering.OUTLIER
        domain_of_pair, _ = np.unique([domains[is_clustered], clusters[is_clustered]], axis=1)
        if np.bincount(domain_of_pair, minlength=1).max() >= 2:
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

    def _steadiness(self, model: Model, labels: Labels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """That of each held-out person, and the gallery's tracks with their features."""
        people, held_out = People.of(labels), np.flatnonzero(labels["held_out"])
        tracks, rows = self._chosen(people, labels["held_out"], np.random.default_rng(0))
        ends = np.array([_kept_rows(people, track)[[0, -1]] for track in held_out.tolist()]).T
        parts = np.repeat([steadiness.WHOLE, steadiness.UPPER, steadiness.LOWER], [len(rows), *[len(held_out)] * 2])
        embedded = self._embedded(model, people, np.concatenate([rows, *ends]), parts)
        features, domains = _track_means(people, rows, embedded[: len(rows)]), people.domains[tracks]
        gallery, views = features, np.split(embedded[len(rows) :], 2)
        if model.per_camera:
            gallery = _centred(features, features, domains, domains)
            views = [_centred(view, features, people.domains[held_out], domains) for view in views]
        shares = steadiness.shared_matches(
            views[0], views[1], people.cameras[held_out], gallery, people.cameras[tracks]
        )
        return shares, tracks, features


def _kept_rows(people: People, track: int) -> np.ndarray:
    return people.crop_rows[people.tracks[people.crop_rows] == track]


def _middle_row(people: People, track: int) -> int:
    rows = _kept_rows(people, track)
    return int(rows[len(rows) // 2])


def _track_means(people: People, rows: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    return clustering.centroids(embeddings, np.unique(people.tracks[rows], return_inverse=True)[1])


def _centred(features: np.ndarray, among: np.ndarray, domains: np.ndarray, their_domains: np.ndarray) -> np.ndarray:
    """Unit vectors without the mean of those `among` the same domain, where there are several."""
    result = features.copy()
    for domain in np.unique(domains):
        if (same := their_domains == domain).sum() > 2:
            result[domains == domain] -= among[same].mean(0)
    return unit_rows(result)

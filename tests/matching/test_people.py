"""Ranking by whole tracks, standing out and linking, on embeddings made by hand. No network runs."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from psjax.clustering import linkage
from psjax.index.adding.summarising import Appearance
from psjax.index.observations import STILL
from psjax.inference.people import people
from psjax.inference.searching import Index, search, verdict
from psjax.matching import appearances, ranking
from tests.support.helpers import unit
from tests.support.made_indexes import made_index


def indexed(folder, visits, size):
    """A visit is a camera, and for each person side by side in it their embeddings [frames, size]."""
    files = {}
    for camera, own in itertools.groupby(visits, lambda visit: visit[0]):
        files[camera], frames, first_track = [], itertools.count(), 0
        for _, seen in own:
            for embeddings in np.stack(seen, 1):
                frame = next(frames)
                for i, embedding in enumerate(unit(embeddings)):
                    files[camera].append((first_track + i, frame, [50 * i, 0, 50 * i + 40, 90], embedding))
            first_track += len(seen)
    return made_index(folder, files, size)


def test_a_track_counts_as_a_whole_and_feedback_moves_the_ranking(tmp_path):
    x, y, z = np.eye(3)
    lucky, steady, twin, third = [x] * 3 + [y] * 9, [3 * x + 4 * z] * 12, [2 * x + 4 * z] * 4, [x - 2 * y] * 4
    index = indexed(tmp_path, [("a.mp4", [lucky, steady]), ("b.mp4", [twin]), ("b.mp4", [third])], 3)
    hits = search(index, embeddings=x)
    assert [hit.id for hit in hits[::3]] == ["s1t1", "s1t0"]
    assert [hit.similarity for hit in hits[::3]] == pytest.approx([0.6, 10**-0.5], abs=4e-3)
    assert (hits[3].frame, hits[3].frame_similarity, hits[3].stands_out) == (0, 1, None) and "too few" in verdict(hits)
    assert [hit.id for hit in search(index, embeddings=x, unlike="s1t1")] == ["s2t1", "s1t0", "s2t0"]
    assert [hit.id for hit in search(index, like="s1t1")] == ["s2t0", "s2t1"]  # not who was seen beside them
    assert "No sighting" in verdict(search(index, embeddings=x, start=99))


def test_a_box_without_an_embedding_counts_for_the_nearest_one():
    appearance, (x, y) = Appearance(), np.eye(2)
    for embedding in (x, None, None, y, None, None, None):
        if embedding is None:
            appearance.add_without_embedding(1)
        else:
            appearance.add(embedding, 1, 0)
    assert appearance.mean == pytest.approx([2 / 7, 5 / 7])


@pytest.mark.parametrize("shared", [0, 2])
def test_an_absent_person_does_not_stand_out_however_alike_the_model_makes_everyone(tmp_path, rng, shared):
    looks = rng.normal(size=(60, 64)) + shared * rng.normal(size=64)
    present = [rng.permutation(20)[:3] for _ in range(150)]
    views = [
        looks[who, None] + 0.4 * rng.normal(size=(3, 1, 64)) + 0.3 * rng.normal(size=(3, 4, 64)) for who in present
    ]
    index = indexed(tmp_path, [(f"{i // 50}.mp4", seen) for i, seen in enumerate(views)], 64)
    results = [search(index, embeddings=look + 0.5 * rng.normal(size=64)) for look in looks]
    assert all(hits[0].stands_out for hits in results[:20]) and "out:" in verdict(results[0])
    assert np.mean([verdict(hits).startswith("Nothing stands out") for hits in results[20:]]) >= 0.6
    truth = np.ravel(present)
    groups = [truth[[index.sightings.with_id(each.id) for each in person.sightings]] for person in people(index)]
    assert sum(len(set(group)) for group in groups) == 20 and len(groups) >= 19  # nobody is split, and few are joined


def test_crops_are_grouped_without_anyone_seen_together(tmp_path, rng):
    truth = np.arange(120) % 12
    looks = unit(rng.normal(size=(12, 64))[truth] + 0.4 * rng.normal(size=(120, 64)))
    made_index(tmp_path, {f"/crops/{i}": [(0, STILL, [0, 0, 9, 9], look)] for i, look in enumerate(looks)}, 64)
    groups = [[truth[int(Path(each.source).name)] for each in person.sightings] for person in people(tmp_path)]
    assert all(len(group) % 10 == 0 for group in groups) and len(groups) >= 8


def test_a_large_index_is_searched_and_grouped_through_sketches(tmp_path, rng, monkeypatch):
    looks = rng.normal(size=(30, 128))
    present = [looks[rng.permutation(30)[:3], None] + 0.5 * rng.normal(size=(3, 2, 128)) for _ in range(200)]
    visits = [(f"{i // 50}.mp4", seen) for i, seen in enumerate(present)]
    whole = indexed(tmp_path, visits, 128)
    expected = [search(whole, embeddings=look, unlike="s1t0") for look in looks], people(whole)
    monkeypatch.setattr(appearances, "_SKETCH_FLOATS", 1)
    monkeypatch.setattr(ranking, "_SHORTLIST", 1)
    sketched = Index(tmp_path)
    assert sketched.appearances.sketches.shape == (600, 64)
    assert [search(sketched, embeddings=look, unlike="s1t0") for look in looks] == expected[0]
    assert abs(len(people(sketched)) - len(expected[1])) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_linking_equals_a_plain_loop(seed, monkeypatch):
    monkeypatch.setattr(linkage, "_COHESION", 0)
    rng = np.random.default_rng(seed)
    looks, weights, apart = unit(rng.normal(size=(25, 4))), rng.integers(1, 9, 25), rng.random((25, 25)) < 0.04
    apart |= apart.T
    groups = [[i] for i in range(25)]

    def likeness(pair):
        a, b = pair
        return (
            -9
            if apart[np.ix_(a, b)].any()
            else np.average(looks[a] @ looks[b].T, weights=np.outer(weights[a], weights[b]))
        )

    while likeness(best := max(itertools.combinations(groups, 2), key=likeness)) >= 0.2:
        groups = [group for group in groups if group not in best] + [sorted(best[0] + best[1])]
    labels = linkage.linked_groups(looks, weights, sparse.csr_array(apart), -9, 0.2)
    assert sorted(groups) == sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))


def test_two_who_are_well_seen_and_little_alike_stay_apart_but_a_glimpse_joins():
    looks, nobody = unit(np.array([[1, 0], [0.2, 1]])), sparse.csr_array((2, 2))
    assert linkage.linked_groups(looks, np.array([50, 50]), nobody, 0, 0.1).tolist() == [0, 1]
    assert linkage.linked_groups(looks, np.array([50, 1]), nobody, 0, 0.1).tolist() == [0, 0]


def test_linking_by_blocks_finds_the_people_and_keeps_twins_apart(rng, monkeypatch):
    monkeypatch.setattr(linkage, "_AT_ONCE", 100)
    monkeypatch.setattr(linkage, "_BLOCK", 50)
    truth = np.arange(1200) % 60
    looks = unit(rng.normal(size=(59, 128))[truth % 59] + 0.5 * rng.normal(size=(1200, 128)))
    apart = (truth[:, None] == 0) & (truth == 59)
    labels = linkage.linked_groups(looks, np.ones(1200), sparse.csr_array(apart | apart.T), 0, 0.4)
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 60

"""The vectors that are compared: stored embeddings after their camera's correction, at length 1.

Axes: S sightings, N of them, T tracks, E features, K features of a sketch.
"""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from input_pipeline.common.arrays import unit_rows
from input_pipeline.media.light import COLOUR
from psjax.clustering.corrections import Correction, Corrections, Moments, Part
from psjax.index.observations import compacted, expanded
from psjax.index.reader import IndexReader

_AT_ONCE = 1024  # embeddings, so that they stay in the processor's cache
_PRIOR_WEIGHT = 24  # about that of eight sightings
_SKETCH_FLOATS = 2**27  # for all tracks together
_SMALLEST_SKETCH = 64
_SAMPLED = 8192  # tracks, for the axes of the sketches


class Corrected:
    """Corrects an index's embeddings. Those of a camera with statistics from format 1 or 2 need no correction."""

    def __init__(self, index: IndexReader) -> None:
        self._table = index.sightings
        self._cameras = index.camera_of_sighting
        self._lights = self._table.records["light"].astype(int)
        self._is_corrected = [
            index.header.per_camera and index.catalogue.camera(path).statistics is None for path in index.cameras
        ]
        self._is_pool_corrected = index.header.per_camera and index.catalogue.settings.pooled_statistics is None
        weights = self._table.records["weight"].copy()
        moments: dict[tuple[int, int], Moments] = {}
        for camera, light, own in self._blocks(np.arange(len(self._table))):
            if self._is_corrected[camera]:
                block = Moments.of(expanded(self._table.means[own]), weights[own])
                moments[camera, light] = moments.get((camera, light), Moments()) + block
        self._moments = moments
        self._parts = tuple(Part(*part) for part in index.header.parts)
        self._correction = functools.cache(Corrections(moments, self._parts).of) if self._parts else None

    def embeddings(self, raw: np.ndarray, camera: int | None, light: int = COLOUR) -> np.ndarray:
        """[..., E], as seen by a camera, or by none that is known."""
        is_corrected = self._is_pool_corrected if camera is None else self._is_corrected[camera]
        return self._correction(camera, light)(raw) if is_corrected and self._correction else unit_rows(raw)

    def views(self, compact: np.ndarray, sighting: int) -> np.ndarray:
        """[N, E], from some of one sighting's stored embeddings [N]."""
        return self.embeddings(expanded(compact), int(self._cameras[sighting]), int(self._lights[sighting]))

    def means(self, sightings: np.ndarray) -> np.ndarray:
        """[N, E], of each sighting by itself."""
        result = np.empty((len(sightings), self._table.embedding_size), np.float32)
        for camera, light, own in self._blocks(sightings):
            result[own] = self.embeddings(expanded(self._table.means[sightings[own]]), camera, light)
        return result

    def centred_means(self, sightings: np.ndarray) -> np.ndarray:
        """[N, E], to compare within a camera: less its mean, which counts only as far as it comes from many people.

        Where a camera has seen little but one person, its correction would take off what that person looks like.
        """
        result = np.empty((len(sightings), self._table.embedding_size), np.float32)
        for camera, light, own in self._blocks(sightings):
            raw = expanded(self._table.means[sightings[own]])
            if moments := self._moments.get((camera, light)):
                centre = np.float32(moments.total / (moments.weight + _PRIOR_WEIGHT))
                result[own] = Correction(centre, 1, self._parts)(raw)
            else:
                result[own] = unit_rows(raw)
        return result

    def given(self, embeddings: np.ndarray) -> np.ndarray:
        """Unit vectors [N, E] from a user, which may be raw or corrected. Raw ones get the pooled correction.

        Raw embeddings lean toward their mean and corrected ones do not, which tells them apart.
        """
        if not self._is_pool_corrected or not self._correction or not len(self._table):
            return embeddings
        sample = _sample(len(self._table), _AT_ONCE)
        raw = unit_rows(expanded(self._table.means[sample]))
        mean = raw.mean(0)
        halfway = (np.median(raw @ mean) + np.median(self.means(sample) @ mean)) / 2
        is_raw = embeddings @ mean > halfway
        return np.where(is_raw[:, None], self.embeddings(embeddings, None), embeddings)

    def _blocks(self, sightings: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """A camera, a light, and some places in `sightings` that have both."""
        cameras, lights = self._cameras[sightings], self._lights[sightings]
        order = np.lexsort((lights, cameras))
        changes = np.flatnonzero(np.diff(cameras[order]) | np.diff(lights[order])) + 1
        for group in np.split(order, changes):
            for start in range(0, len(group), _AT_ONCE):
                yield int(cameras[group[0]]), int(lights[group[0]]), group[start : start + _AT_ONCE]


class Appearances:
    """Each sighting's appearance. That of a track which goes through several files is the mean of all its sightings."""

    def __init__(self, corrected: Corrected, track_of_sighting: np.ndarray, counts: np.ndarray, size: int) -> None:
        self._corrected = corrected
        self._size = size
        self._first_sightings = np.unique(track_of_sighting, return_index=True)[1]
        shared = np.flatnonzero(np.bincount(track_of_sighting)[track_of_sighting] > 1)
        tracks, places = np.unique(track_of_sighting[shared], return_inverse=True)
        self._place_of_track = np.full(len(counts), -1)
        self._place_of_track[shared] = places
        members = sparse.csr_array((counts[shared].astype(np.float32), (places, shared)), (len(tracks), len(counts)))
        self._track_means = compacted(np.zeros((0, size)))
        if len(tracks):
            blocks = (members[start : start + _AT_ONCE] for start in range(0, len(tracks), _AT_ONCE))
            self._track_means = np.concatenate([compacted(self._sums(block)) for block in blocks])

    def of(self, sightings: np.ndarray | list[int]) -> np.ndarray:
        """[N, E]."""
        sightings = np.asarray(sightings, int)
        result = self._corrected.means(sightings)
        places = self._place_of_track[sightings]
        result[places >= 0] = unit_rows(expanded(self._track_means[places[places >= 0]]))
        return result

    @functools.cached_property
    def axes(self) -> np.ndarray | None:
        """[E, K], the principal axes of the appearances; None if they are so few that a sketch holds all of each."""
        size = max(_SKETCH_FLOATS // max(len(self._first_sightings), 1), _SMALLEST_SKETCH)
        if size >= self._size:
            return None
        sample = self.of(self._first_sightings[_sample(len(self._first_sightings), _SAMPLED)])
        return np.ascontiguousarray(np.linalg.eigh(sample.T @ sample).eigenvectors[:, -size:])

    @functools.cached_property
    def sketches(self) -> np.ndarray:
        """[T, K], unit vectors in bounded memory, whose products come near the appearances' cosines."""
        size = self._size if self.axes is None else self.axes.shape[1]
        result = np.empty((len(self._first_sightings), size), np.float32)
        for start in range(0, len(result), _AT_ONCE):
            block = slice(start, start + _AT_ONCE)
            result[block] = self.sketch_of(self.of(self._first_sightings[block]))
        return result

    def sketch_of(self, vectors: np.ndarray) -> np.ndarray:
        """[..., E] -> [..., K]."""
        return vectors if self.axes is None else unit_rows(vectors @ self.axes)

    def _sums(self, members: sparse.csr_array) -> np.ndarray:
        """Of the sightings' own means, with the weights [N, S]."""
        sums = np.zeros((members.shape[0], self._size), np.float32)
        entries = members.tocoo()
        for start in range(0, entries.nnz, _AT_ONCE):
            block = slice(start, start + _AT_ONCE)
            columns = np.arange(len(entries.col[block]))
            weights = sparse.csr_array((entries.data[block], (entries.row[block], columns)), (len(sums), len(columns)))
            sums += weights @ self._corrected.means(entries.col[block])
        return sums


def _sample(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).astype(int)

"""What each query of a test set searches, and so whether it can be scored. No model is needed to tell."""

import filecmp
from collections.abc import Iterator

import numpy as np

from input_pipeline.records import UNKNOWN_CAMERA, UNLABELLED, Crop, CropSet, SceneSet


def searched_scenes(records: SceneSet, cross_camera: bool = False) -> Iterator[np.ndarray]:
    """For each query, a mask of the scenes in its gallery."""
    cameras = np.unique([scene.sequence for scene in records.scenes], return_inverse=True)[1]
    for query in records.queries:
        searched = np.full(len(cameras), query.gallery is None)
        searched[query.scene if query.gallery is None else query.gallery] = query.gallery is not None
        yield searched & (cameras != cameras[query.scene]) if cross_camera else searched


def has_one_camera(records: CropSet) -> bool:
    return len({crop.camera for crop in (*records.crops, *records.queries)}) == 1


def crop_matches(records: CropSet) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each query, the gallery rows of its person: those to find, and those that do not count.

    The latter are those from the query's camera. If that is unknown or the only one, they are the query's own image.
    """
    identities = np.array([crop.identity for crop in records.crops], int)
    cameras, one_camera = np.array([crop.camera for crop in records.crops], int), has_one_camera(records)
    for query in records.queries:
        same = np.flatnonzero((identities == query.identity) & (query.identity != UNLABELLED))
        if one_camera or query.camera == UNKNOWN_CAMERA:
            excluded = np.array([_is_same_image(query, records.crops[row]) for row in same], bool)
        else:
            excluded = cameras[same] == query.camera
        yield same[~excluded], same[excluded]


def _is_same_image(query: Crop, crop: Crop) -> bool:
    """The query itself, or a copy of its file in the gallery's folder."""
    is_namesake = query.name.rpartition("/")[2] == crop.name.rpartition("/")[2]
    return query.name == crop.name or (is_namesake and filecmp.cmp(query.path, crop.path, shallow=False))


def scorable(records: SceneSet | CropSet, cross_camera: bool = False) -> Iterator[bool]:
    """For each query, whether its person is in its gallery. Scoring skips the others."""
    if isinstance(records, CropSet):
        return (len(positives) > 0 for positives, _ in crop_matches(records))
    galleries = zip(records.queries, searched_scenes(records, cross_camera), strict=True)
    return (bool(searched[query.target_scenes].any()) for query, searched in galleries)

"""Predictions files: what a model says about a test split, as .npz."""

import zipfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import PREDICTIONS, output_file

Predictions = dict[str, np.ndarray]

# Each array's shape: G gallery rows, Q queries and E features.
SCENE_SHAPES = {
    "gallery_images": "G",
    "gallery_boxes": "G4",
    "gallery_scores": "G",
    "gallery_features": "GE",
    "query_features": "QE",
}
CROP_SHAPES = {"gallery_images": "G", "gallery_features": "GE", "query_images": "Q", "query_features": "QE"}
WEIGHTING = "score_weighting"  # optional, for scenes: false if a similarity is not to be multiplied by the score


def save_predictions(path: Path, predictions: Predictions) -> None:
    with output_file(path, PREDICTIONS) as file:
        np.savez(file, allow_pickle=False, **predictions)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = PREDICTIONS.stamp.encode()


def load_predictions(path: Path, has_scenes: bool) -> Predictions:
    """Reads and checks a file. Nothing in it is ever unpickled."""
    shapes = SCENE_SHAPES if has_scenes else CROP_SHAPES
    try:
        with np.load(path, allow_pickle=False) as file:
            predictions = {name: file[name] for name in shapes}
            options = {WEIGHTING: file[WEIGHTING]} if WEIGHTING in file else {}
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: not a predictions file ({error}). It needs {', '.join(shapes)}, saved by numpy.savez, "
            "with names as string arrays and not objects."
        ) from error
    if any((value.shape, value.dtype) != ((), bool) for value in options.values()):
        raise InputError(f"{path}: {WEIGHTING} must be a single True or False.")
    sizes = {"4": 4}
    for name, axes in shapes.items():
        array = predictions[name]
        if array.ndim != len(axes) or any(sizes.setdefault(a, n) != n for a, n in zip(axes, array.shape, strict=True)):
            raise InputError(f"{path}: {name} has shape {array.shape}; it should be [{', '.join(axes)}] with {sizes}.")
        if name.endswith("images"):
            predictions[name] = array.astype(str)
        elif array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise InputError(f"{path}: {name} must hold finite numbers. Check the model that wrote it.")
        else:
            predictions[name] = array = array.astype(np.float32, copy=False)
            if name.endswith("features") and not np.allclose(np.einsum("ne,ne->n", array, array), 1, atol=0.04):
                raise InputError(f"{path}: {name} must be unit vectors. Divide each by its length, and by no score.")
    return predictions | options


def image_indices(names: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """Each name's place in `known`, or -1. Names match if one is the other with more leading folders."""
    index_of: dict[str, int] = {}
    for index, name in enumerate(known):
        base = name.rpartition("/")[2]
        index_of[base] = -1 if base in index_of else index
    index_of |= {name: index for index, name in enumerate(known)}

    def find(name: str) -> int:
        if name in index_of:
            return index_of[name]
        parts = [part for part in PureWindowsPath(name).parts if part != "img1"]
        return next((index_of[tail] for i in range(len(parts)) if (tail := "/".join(parts[i:])) in index_of), -1)

    distinct, inverse = np.unique(names, return_inverse=True)
    return np.array([find(name) for name in distinct.tolist()], int)[inverse]

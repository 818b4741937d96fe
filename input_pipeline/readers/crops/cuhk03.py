"""CUHK03 (Li et al., 2014): the .mat release with the adaptation paper's split, or the CUHK03-NP folders."""

from collections import defaultdict
from pathlib import Path

import h5py

from input_pipeline.common.errors import InputError
from input_pipeline.readers.crops import market_style
from input_pipeline.records import Crop, CropSet, ReadOptions

LAYOUT = "cuhk-03.mat, or CUHK03-NP's detected/ or labeled/ with Market-1501's three folders"
ORIGIN = "https://www.ee.cuhk.edu.hk/~xgwang/CUHK_identification.html"

_SHOTS_PER_VIEW = 5


def matches(root: Path) -> bool:
    return (root / "cuhk-03.mat").is_file() or any(map(market_style.matches, (root, root / "detected")))


def read(root: Path, split: str, options: ReadOptions) -> CropSet:
    """Of the .mat release: labeled and detected crops together, with the first of its test sets held out."""
    file = root / "cuhk-03.mat"
    if not file.is_file():
        return market_style.read(root if market_style.matches(root) else root / "detected", split, options)
    try:
        views, held_out = _read_release(file)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{file}: not CUHK03's HDF5 release ({error}). Download it again.") from error
    chosen = [crops for (person, _), crops in sorted(views.items()) if (person in held_out) == (split == "test")]
    if split == "train":
        return CropSet([crop for crops in chosen for crop in crops])
    # A view's last image is its query; a lone image is in the gallery too.
    return CropSet([crop for crops in chosen for crop in crops[:-1] or crops], [crops[-1] for crops in chosen])


def _read_release(path: Path) -> tuple[dict[tuple[int, int], list[Crop]], set[int]]:
    """The crops of each (identity, view), and the identities of test set 0."""
    views = defaultdict(list)
    with h5py.File(path, "r") as file:
        # Asking HDF5 for a reference's name searches the whole file, so index the names once.
        names = {item.id: f"#refs#/{name}" for name, item in file["#refs#"].items()}
        for kind in ("labeled", "detected"):
            first_identities = [0]
            for pair, reference in enumerate(file[kind][0], 1):
                table = file[reference][()].T  # [people, 10]
                for person, cells in enumerate(table):
                    identity = first_identities[-1] + person
                    for shot, image in enumerate(file[cell] for cell in cells):
                        if image.ndim == 3 and image.size:
                            view = shot // _SHOTS_PER_VIEW + 1
                            name = f"{kind}/{pair}_{person + 1:03}_{view}_{shot + 1:02}.png"
                            views[identity, view].append(Crop(name, path, identity, view, names[image.id]))
                first_identities.append(first_identities[-1] + len(table))
        test_set = file[file["testsets"][0][0]][()].T.astype(int)  # rows of pair and person, from 1
    return views, {first_identities[pair - 1] + person - 1 for pair, person in test_set}

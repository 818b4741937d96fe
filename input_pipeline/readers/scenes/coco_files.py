"""Where the tools that export COCO put each split's labels, and the images."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import children, files_in
from input_pipeline.readers.categories import listed
from input_pipeline.readers.splits import PARTS, MissingSplitError, by_part, part_of_file, part_of_folder

_WITHOUT_BOXES = ("captions_", "image_info_", "panoptic_", "stuff_", "dataset_meta")
# A path on the exporting machine, a URL, or a place in Label Studio's storage.
_FOREIGN = re.compile(r"^(/|\.\./|\w+:)|(^|/)(upload|local-files|images/\d+)/")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def label_files(folder: Path) -> list[Path]:
    found = files_in(folder / "annotations", {".json"}) + files_in(folder, {".json"})
    return [file for file in found if not file.name.startswith(_WITHOUT_BOXES)]


def files_by_part(root: Path) -> dict[str, list[Path]]:
    """Files named after a split, or else those in folders that are. Empty if the layout has no splits."""
    folders = by_part(children(root), lambda folder: part_of_folder(folder.name))
    nested = {part: [file for folder in each for file in label_files(folder)] for part, each in folders.items()}
    named = by_part(label_files(root), lambda file: part_of_file(file.stem))
    return {part: files for part, files in nested.items() if files} | named


def label_file(root: Path, split: str) -> Path:
    """A file that is named, or that is alone and not of a split, is both splits."""
    if root.is_file():
        return root
    files = label_files(root)
    if parts := files_by_part(root):
        files = next((parts[part] for part in PARTS[split] if part in parts), [])
    if not files:
        raise MissingSplitError(
            f"{root}: has no {split}.json, nor another file or folder of that split. Add one, with images and "
            "people that the other split does not have."
        )
    exact = [file for file in files if file.stem in PARTS[split]]
    files = exact or [file for file in files if file.name.startswith("instances_")] or files
    if len(files) > 1:
        raise InputError(
            f"{root}: any of {listed(file.name for file in files)} could be the {split} split. Name one file for "
            "training and another for scoring, as coco:FILE, or call them train.json and test.json."
        )
    return files[0]


def image_folders(file: Path) -> list[Path]:
    """The folders that a file's image names may start from, the most specific first."""
    subset = re.sub(r"^(instances|person_keypoints)_", "", file.stem)
    above = file.absolute().parent.parent
    tops = [file.parent]
    if file.absolute().parent.name.lower() == "annotations":
        tops.append(above)
    folders = [file.parent]
    for top in tops:
        folders += [top / "images" / subset, top / subset, top / f"{subset}_images"]
        if part := part_of_file(file.stem):
            folders += [each for each in children(top / "images") + children(top) if part_of_folder(each.name) == part]
        folders += [top / "images", top / "data", top]
    return [folder for folder in dict.fromkeys([*folders, above / "images"]) if folder.is_dir()]


def find_image(name: str, folders: list[Path]) -> Path:
    """The file, or where it should have been."""
    places = (folder / spelling for spelling in _spellings(name) for folder in folders)
    return next((place for place in places if place.is_file()), folders[0] / name)


def _spellings(name: str) -> Iterator[str]:
    """The name. For a foreign one also its ever shorter ends, and the name that the file had before its upload."""
    yield name
    if _FOREIGN.search(name):
        parts = PurePosixPath(unquote(name.replace("?d=", "/").partition("?")[0]).replace("\\", "/")).parts
        yield from ("/".join(parts[start:]) for start in range(1, len(parts)))
        yield _UPLOAD_PREFIX.sub("", parts[-1])

"""Your own crops: a flat, unlabelled folder, or one subfolder per person."""

import re
from collections import defaultdict
from pathlib import Path

from input_pipeline.media.files import children, files_in, files_under
from input_pipeline.records import UNKNOWN_CAMERA, UNLABELLED, Crop, CropSet, ReadOptions

LAYOUT = "images, either all in the folder or in one subfolder per person; c3 or cam3 in a name is camera 3"
ORIGIN = "your own cameras"

_CAMERA = re.compile(r"(?<![a-z0-9])(?:camera[_-]?|cam[_-]?|c)(\d{1,4})(?![0-9])(?![a-f])", re.IGNORECASE)


def matches(root: Path) -> bool:
    return next(files_under(root), None) is not None


def read(root: Path, split: str, options: ReadOptions) -> CropSet:
    """Both splits are the whole folder. The queries are each person's first crop from each camera."""
    while len(entries := [e for e in children(root) if e.is_dir()]) == 1 and not files_in(root):
        root = entries[0]  # unzipping adds a level

    def crop(file: Path, identity: int) -> Crop:
        name = file.relative_to(root)
        camera = _CAMERA.search("/".join(name.parts[identity != UNLABELLED :]))
        return Crop(name.as_posix(), file, identity, int(camera[1]) if camera else UNKNOWN_CAMERA)

    crops = [crop(file, UNLABELLED) for file in files_in(root)]
    people = (folder for folder in children(root) if folder.is_dir())
    crops += [crop(file, identity) for identity, folder in enumerate(people) for file in files_under(folder)]
    if split == "train":
        return CropSet(crops)
    views = defaultdict(list)
    for each in crops:
        if each.identity != UNLABELLED:
            views[each.identity, each.camera].append(each)
    return CropSet(crops, [view[0] for view in views.values()])

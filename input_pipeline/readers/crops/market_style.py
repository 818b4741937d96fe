"""The layout that Market-1501 set and other crop datasets copy: three folders of PERSON_cCAMERA... images."""

import re
from collections import Counter
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import files_in
from input_pipeline.readers.crops.crop_names import JUNK, JUNK_PERSON, camera_in_name
from input_pipeline.records import UNLABELLED, Crop, CropSet, ReadOptions

LAYOUT = "bounding_box_train/, query/ and bounding_box_test/, with images named like 0002_c1s1_000451_03.jpg"
ORIGIN = "Market-1501 from https://zheng-lab.cecs.anu.edu.au; DukeMTMC was withdrawn by its makers"

_NAME = re.compile(r"(-1|\d+)_c(\d+)")


def matches(root: Path) -> bool:
    return (root / "bounding_box_train").is_dir() or (root / "bounding_box_test").is_dir()


def read(root: Path, split: str, options: ReadOptions) -> CropSet:
    left_out: Counter[str] = Counter()

    def crops_in(folder: str) -> list[Crop]:
        crops = []
        for file in files_in(root / folder):
            if not options.labels:
                crops.append(Crop(f"{folder}/{file.name}", file, UNLABELLED, camera_in_name(file.name)))
            elif not (parts := _NAME.match(file.name)):
                raise InputError(
                    f"{file}: the name should start with PERSON_cCAMERA, as in 0002_c1. Rename or remove it."
                )
            elif parts[1] == JUNK_PERSON:
                left_out[JUNK] += 1
            else:
                crops.append(Crop(f"{folder}/{file.name}", file, int(parts[1]), int(parts[2])))
        return crops

    if split == "train":
        return CropSet(crops_in("bounding_box_train"), [], left_out)
    return CropSet(crops_in("bounding_box_test"), crops_in("query"), left_out)

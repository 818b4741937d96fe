"""MSMT17 (Wei et al., 2018): V1, V2 and the Market-style repack. Training is the train and val lists together."""

from pathlib import Path, PureWindowsPath

from input_pipeline.common.text import read_text
from input_pipeline.media.files import IMAGE_SUFFIXES
from input_pipeline.readers.annotation_files import read_rows
from input_pipeline.readers.crops import market_style
from input_pipeline.records import UNKNOWN_CAMERA, UNLABELLED, Crop, CropSet, ReadOptions

LAYOUT = "list_{train,val,query,gallery}.txt with train/ and test/ (V2: mask_*_v2/), or Market-1501's folders"
ORIGIN = "its authors, through https://www.pkuvmc.com"


def matches(root: Path) -> bool:
    return (root / "list_train.txt").is_file() or market_style.matches(root)


def read(root: Path, split: str, options: ReadOptions) -> CropSet:
    if market_style.matches(root):
        return market_style.read(root, split, options)
    folder = root / f"mask_{split}_v2" if (root / f"mask_{split}_v2").is_dir() else root / split

    def crop(entry: str, identity: int) -> Crop:
        name = PureWindowsPath(entry)
        third = "".join(name.stem.split("_")[2:3])
        camera = int(third) if third.isdecimal() else UNKNOWN_CAMERA
        return Crop(name.as_posix(), folder / name.as_posix(), identity, camera)

    def listed(part: str) -> list[Crop]:
        file = root / f"list_{part}.txt"
        if not options.labels:
            words = read_text(file).split()
            return [crop(word, UNLABELLED) for word in words if Path(word).suffix.lower() in IMAGE_SUFFIXES]
        crops = []
        for row in read_rows(file, "path, id"):
            crops.append(crop(row.fields[0], row.integer(1)))
            if crops[-1].camera == UNKNOWN_CAMERA:
                raise row.error(f"the third part of {crops[-1].path.name} should be its camera")
            if crops[-1].identity < 0:
                raise row.error("the id is negative")
        return crops

    if split == "train":
        return CropSet(listed("train") + listed("val"))
    return CropSet(listed("gallery"), listed("query"))

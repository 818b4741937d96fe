"""MSMT17 (Wei et al., 2018): V1, V2 and the Market-style repack. Training is the train and val lists together."""

from pathlib import Path, PureWindowsPath

from input_pipeline.readers import market_style
from input_pipeline.readers.tables import read_rows
from input_pipeline.records import Crop, CropSet, ReadOptions

LAYOUT = "list_{train,val,query,gallery}.txt with train/ and test/ (V2: mask_*_v2/), or Market-1501's folders"
ORIGIN = "its authors, through https://www.pkuvmc.com"


def matches(root: Path) -> bool:
    return (root / "list_train.txt").is_file() or market_style.matches(root)


def read(root: Path, split: str, options: ReadOptions) -> CropSet:
    if market_style.matches(root):
        return market_style.read(root, split, options)
    folder = root / f"mask_{split}_v2" if (root / f"mask_{split}_v2").is_dir() else root / split

    def listed(part: str) -> list[Crop]:
        crops = []
        for row in read_rows(root / f"list_{part}.txt", "path, id"):
            name = PureWindowsPath(row.fields[0])
            parts = name.stem.split("_")
            if len(parts) < 3 or not parts[2].isdecimal():
                raise row.error(f"the third part of {name.name} should be its camera")
            if row.integer(1) < 0:
                raise row.error("the id is negative")
            crops.append(Crop(name.as_posix(), folder / name.as_posix(), row.integer(1), int(parts[2])))
        return crops

    if split == "train":
        return CropSet(listed("train") + listed("val"))
    return CropSet(listed("gallery"), listed("query"))

"""COCO JSON as labelling tools export it: the format for your own labels."""

import contextlib
import math
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import progress
from input_pipeline.common.text import read_json
from input_pipeline.media.images import read_image
from input_pipeline.readers.scenes import coco_files
from input_pipeline.readers.scenes.coco_labels import ListedImage, as_key, labelled_set
from input_pipeline.readers.scenes.plausibility import check_image_size
from input_pipeline.records import ReadOptions, Scene, SceneSet

LAYOUT = (
    "a COCO .json file, or a folder with one, or with one for each split, there, in annotations/ or in train/ and "
    "test/; images beside it or in images/"
)
ORIGIN = "any labelling tool that exports COCO"


def matches(root: Path) -> bool:
    return root.is_file() or bool(coco_files.label_files(root) or coco_files.files_by_part(root))


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    file = coco_files.label_file(root, split)
    document = read_json(file)
    folders = coco_files.image_folders(file)
    try:
        scenes = [_scene(entry, folders) for entry in document["images"]]
        if not options.labels:
            return SceneSet(list({scene.path: scene for scene in scenes}.values()))
        return labelled_set(file, document, _by_id(file, document["images"], scenes), split == "test")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{file}: not COCO ({error!r}). It needs `images` with id and file_name, and `annotations` with "
            "image_id and bbox. Choose COCO as the format of the export."
        ) from error


def _scene(entry: dict[str, Any], folders: list[Path]) -> Scene:
    name = entry["file_name"].strip().replace("\\", "/")
    return Scene(Path(name).as_posix(), coco_files.find_image(name, folders), sequence=as_key(entry.get("camera")))


def _by_id(file: Path, entries: list[dict[str, Any]], scenes: list[Scene]) -> dict[str, ListedImage]:
    images = {
        as_key(entry["id"]): ListedImage(scene, _size(file, entry, scene.path), as_key(entry.get("video_id")))
        for entry, scene in zip(progress(entries, "Reading COCO"), scenes, strict=True)
    }
    if len({image.scene.path for image in images.values()}) < len(entries):
        raise InputError(f"{file}: two images have the same id or file_name, or lead to one file. Give each its own.")
    return images


def _size(file: Path, entry: dict[str, Any], path: Path) -> tuple[float, float]:
    """The image's width and height, which must be those stated; infinite if neither file tells them."""
    stated = float(entry.get("width") or 0), float(entry.get("height") or 0)
    size = _size_in_header(path)
    if min(stated) <= 0:
        return size or (math.inf, math.inf)
    if size and size != stated:
        height, width, _ = read_image(path).shape  # the decoder has the last word on rotation
        check_image_size(file, stated, path, (width, height))
    return stated


def _size_in_header(path: Path) -> tuple[int, int] | None:
    """Upright. None for a missing or unreadable image: scoring needs none, and whatever does need it names it."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError), Image.open(path) as image:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # a PNG's own method decodes it
        return (image.height, image.width) if orientation in (5, 6, 7, 8) else image.size
    return None

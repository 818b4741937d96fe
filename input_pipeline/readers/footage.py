"""Unlabelled images and videos, in a folder of any depth."""

from pathlib import Path

from input_pipeline.errors import InputError
from input_pipeline.media.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_under, is_video
from input_pipeline.media.video import Video
from input_pipeline.parallel import progress
from input_pipeline.records import ReadOptions, Scene, SceneSet

LAYOUT = "a video, or a folder with images and videos at any depth"
ORIGIN = "your own cameras"


def _files(root: Path) -> list[Path]:
    return [root] if root.is_file() else list(files_under(root, IMAGE_SUFFIXES | VIDEO_SUFFIXES))


def matches(root: Path) -> bool:
    return bool(_files(root))


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    """Each video, and each folder of images, is a sequence."""
    if split == "test":
        raise InputError(f"footage:{root} has no labels to score against. Use it as data.target.")
    scenes = []
    for file in progress(_files(root), "Reading footage"):
        name = Path(file.name) if root.is_file() else file.relative_to(root)
        if is_video(file):
            frames = range(0, Video(file).count_frames(), options.footage_stride)
            sequence = name.as_posix()
            scenes += [Scene(f"{sequence}#{frame}", file, sequence=sequence, frame=frame) for frame in frames]
        else:
            scenes.append(Scene(name.as_posix(), file, sequence=name.parent.as_posix()))
    return SceneSet(scenes)

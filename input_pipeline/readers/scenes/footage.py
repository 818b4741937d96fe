"""Unlabelled images and videos, in a folder of any depth."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import ordered_map, progress
from input_pipeline.media.footage_files import find_footage, is_video, real_files_and_cameras
from input_pipeline.media.images import read_image
from input_pipeline.media.video import Video
from input_pipeline.recorders.names import camera_names
from input_pipeline.records import ReadOptions, Scene, SceneSet

LAYOUT = "a video, or a folder with images and videos at any depth"
ORIGIN = "your own cameras"

log = logging.getLogger(__name__)


def matches(root: Path) -> bool:
    return bool(find_footage(root).files)


def read(root: Path, split: str, options: ReadOptions) -> SceneSet:
    """Each video, and each folder of images, is a sequence. What cannot be read is named, and the rest is used."""
    if split == "test":
        raise InputError(f"footage:{root} has no labels to score against. Use it as data.target.")
    found = find_footage(root)
    scenes: list[Scene] = []
    left_out = Counter({f"{kind} files": count for kind, count in found.passed_over.items()})
    for message in found.unreadable.values():
        log.warning("%s", message)
        left_out["unreadable folders and links"] += 1
    cameras = _camera_names(found.files, root, options.camera_pattern)
    stride = options.footage_stride
    results = ordered_map(lambda file: _scenes_of(file, root, cameras[file], stride), found.files, workers=2)
    for readable, problem in progress(results, "Reading footage", len(found.files)):
        scenes += readable
        if problem:
            log.warning("%s", problem)
            left_out["parts of videos" if readable else "unreadable files"] += 1
    return SceneSet(scenes, left_out=left_out)


def _camera_names(files: list[Path], root: Path, pattern: str) -> dict[Path, str]:
    found = real_files_and_cameras(dict.fromkeys(files, root), pattern)
    names = camera_names({camera for _, camera in found.values()})
    return {file: names[camera] for file, (_, camera) in found.items()}


def _scenes_of(file: Path, root: Path, camera: str, stride: int) -> tuple[list[Scene], str | None]:
    """The file is decoded whole, so that no damage can stop a training later."""
    name = Path(file.name) if file == root else file.relative_to(root)
    try:
        if not is_video(file):
            read_image(file)
            return [Scene(name.as_posix(), file, sequence=name.parent.as_posix(), camera=camera)], None
        video, sequence = Video(file), name.as_posix()
        shared: dict[str, Any] = {"path": file, "sequence": sequence, "camera": camera}
        scenes = [
            Scene(f"{sequence}#{frame}", frame=frame, seconds=seconds, stretch=video.stretch, **shared)
            for frame, seconds in video.sampled_times(stride)
        ]
        return scenes, video.problem()
    except InputError as error:
        return [], str(error)

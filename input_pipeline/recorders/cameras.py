"""Giving each file its camera: what is left of its path once dates, times and counters are taken out."""

import functools
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import counted
from input_pipeline.media.files import is_video
from input_pipeline.recorders import doubts, words
from input_pipeline.recorders.known import KnownCameras
from input_pipeline.recorders.paths import Reading, read_folder, read_path
from input_pipeline.recorders.patterns import Pattern

_MOST_NAMES = 64  # among the stills of one folder. More are the names of people or things, not of cameras.

log = logging.getLogger(__name__)


def cameras_of(
    roots: Mapping[Path, Path], pattern: str | None = None, known: Mapping[Path, Path] | None = None
) -> dict[Path, Path]:
    """Each file's camera, in the files' order.

    Args:
        roots: for each file, the folder that the user named, or the file's own. All paths are absolute.
        pattern: overrides the rule, and `known`, for the files that it fits.
        known: the cameras of files that are indexed already.
    """
    known = known or {}
    cameras = {file: known[file] for file in roots if file in known}
    if pattern:
        cameras |= _by_pattern(list(roots), Pattern(pattern), known)
    new = {file: root for file, root in roots.items() if file not in cameras}
    if new:
        cameras |= _Layout(new, KnownCameras(known)).cameras()
    return {file: cameras[file] for file in roots}


def _by_pattern(files: list[Path], pattern: Pattern, known: Mapping[Path, Path]) -> dict[Path, Path]:
    cameras = {file: camera for file in files if (camera := pattern.camera(file))}
    unfit = [file for file in files if file not in cameras and not pattern.match(file)]
    if len(unfit) == len(files) and not any(map(pattern.match, known)):
        raise InputError(
            f"--pattern {pattern.text!r} fits no file, such as {files[0]}. It must describe the end of the path, "
            "with * for any text in a name."
        )
    if new := [file for file in unfit if file not in known]:
        log.warning("--pattern does not fit %s, such as %s. The usual rule is used.", counted(len(new), "file"), new[0])
    return cameras


class _Layout:
    """New files, read together: a name that says little by itself may be explained by those beside it."""

    def __init__(self, roots: Mapping[Path, Path], known: KnownCameras) -> None:
        self._roots = roots
        self._known = known
        self._readings = {file: read_path(file) for file in roots}
        self._videos = {file: reading for file, reading in self._readings.items() if is_video(file)}
        self._video_counts = Counter(reading.camera for reading in self._videos.values())
        self._folders_of_named_stills = self._find_named_stills()

    def cameras(self) -> dict[Path, Path]:
        cameras = {file: self._camera(file, reading) for file, reading in self._readings.items()}
        new_videos = {file: reading for file, reading in self._videos.items() if cameras[file] not in self._known}
        doubts.check_stamped({file: reading for file, reading in new_videos.items() if reading.has_stamp})
        doubts.check_loose([file for file in new_videos if cameras[file].name == file.name])
        return cameras

    def _find_named_stills(self) -> set[Path]:
        """The folders in which most stills have a time, and few different names beside it."""
        stills = defaultdict(list)
        for file, reading in self._readings.items():
            if file not in self._videos:
                stills[reading.folder.path].append(reading)
        folders = set()
        for folder, readings in stills.items():
            names = [reading.name for reading in readings if reading.has_stamp]
            if 2 * len(names) > len(readings) and len(set(names)) <= _MOST_NAMES:
                folders.add(folder)
        return folders

    def _camera(self, file: Path, reading: Reading) -> Path:
        if file not in self._videos:
            return self._of_still(file, reading)
        if reading.has_stamp:
            return self._of_stamped(file, reading)
        return self._of_unstamped_video(file, reading)

    def _of_stamped(self, file: Path, reading: Reading) -> Path:
        camera = reading.camera
        # In DATE/01/01.30.00.mp4 the folder looks like the hour. The channel's other files show that it is not.
        if len(file.parent.name) == 2 and self._exists(camera / file.parent.name):
            camera /= file.parent.name
        return self._known.renamed(camera, file) or camera

    def _of_still(self, file: Path, reading: Reading) -> Path:
        folder = reading.folder.path
        if reading.has_stamp and (folder in self._folders_of_named_stills or self._exists(reading.camera)):
            return self._of_stamped(file, reading)
        return self._known.holding(folder, of_videos=False) or self._subfolder(file, reading) or folder

    def _of_unstamped_video(self, file: Path, reading: Reading) -> Path:
        folder = reading.folder.path
        has_counter = reading.name != file.stem
        if has_counter and (camera := self._known.renamed(reading.camera, file)):
            return camera
        if reading.folder.is_dated and (words.is_filler(reading.name) or reading.name.isdigit()):
            return self._known.renamed(folder, file) or folder
        if series := self._series(file, folder):
            return series
        itself = folder / file.name
        if itself in self._known:
            return itself
        if has_counter and words.names_a_camera(reading.name):
            return reading.camera
        if camera := self._known.holding(folder, of_videos=True):
            return camera
        subfolder = self._subfolder(file, reading)
        if has_counter:
            is_sure = self._video_counts[reading.camera] > 1 or not reading.name
            return reading.camera if is_sure else subfolder or reading.camera
        return itself if subfolder is None or self._known.has_loose_videos(folder) else subfolder

    def _exists(self, camera: Path) -> bool:
        return camera in self._video_counts or camera in self._known

    def _series(self, file: Path, folder: Path) -> Path | None:
        """The camera of gate_100.mp4, if gate_099.mp4 has shown that its number is a counter."""
        match = re.fullmatch(r"(.*\D)?[1-9]\d{2,3}", file.stem)
        if match is None or words.ends_in_camera_number(file.stem):
            return None
        camera = read_path(file.with_stem(f"{match[1] or ''}000")).camera
        is_counted = self._video_counts[camera] > 1 or (camera != folder and camera in self._known)
        return camera if is_counted else None

    def _subfolder(self, file: Path, reading: Reading) -> Path | None:
        """The folder below the one named that stands for the file's camera. None if the file lies in no such."""
        subfolder = _first_below(self._roots[file], reading.folder.path)
        return reading.folder.path if subfolder and reading.folder.is_dated else subfolder


@functools.lru_cache(maxsize=4096)
def _first_below(root: Path, folder: Path) -> Path | None:
    top = read_folder(root.as_posix()).path
    if top.is_relative_to(folder):
        return None
    return top / folder.relative_to(top).parts[0] if folder.is_relative_to(top) else folder

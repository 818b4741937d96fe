"""The cameras that an index has already. Some were named by another rule: a subfolder, or a video by itself."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.media.files import IMAGE_SUFFIXES
from input_pipeline.recorders.paths import read_folder, read_path

_SAMPLE = 64  # files of a camera that are read again


class KnownCameras:
    def __init__(self, cameras: Mapping[Path, Path]) -> None:
        self._files: dict[Path, list[Path]] = defaultdict(list)
        for file, camera in cameras.items():
            self._files[camera].append(file)
        self._renamed: dict[Path, Path | None] = {}
        self.holding = functools.cache(self._holding)

    def __contains__(self, camera: Path) -> bool:
        return camera in self._files

    def renamed(self, camera: Path, file: Path) -> Path | None:
        """The one known camera with files that the rule would give to `camera`, as it gives `file`."""
        if camera in self._files:
            return camera
        if camera not in self._renamed:
            folders = [folder for folder in file.parents if folder in self._files and not _is_date(folder)]
            videos = [video for video in self._loose_videos.get(file.parent, []) if _may_be_of(video, camera)]
            found = (
                each for each in folders + videos if any(read_path(f).camera == camera for f in self._sample(each))
            )
            first, second = next(found, None), next(found, None)
            self._renamed[camera] = None if second else first
        return self._renamed[camera]

    def has_loose_videos(self, folder: Path) -> bool:
        """Whether the folder is known to have a video for each camera."""
        return len(self._loose_videos.get(folder, [])) > 1

    def _holding(self, folder: Path, of_videos: bool) -> Path | None:
        """The known camera that a file in `folder` joins, if the file's name tells nothing.

        A camera of loose stills takes no video, and a camera without subfolders takes no file from one.
        """
        camera = next((each for each in (folder, *folder.parents) if each in self._files), None)
        if camera is None:
            return None
        files = self._sample(camera)
        if any(read_path(file).folder.path != camera for file in files):
            return camera
        has_videos = any(file.suffix.lower() not in IMAGE_SUFFIXES for file in files)
        return camera if camera == folder and (has_videos or not of_videos) else None

    def _sample(self, camera: Path) -> list[Path]:
        files = self._files[camera]
        return files[:: 1 + len(files) // _SAMPLE]

    @functools.cached_property
    def _loose_videos(self) -> dict[Path, list[Path]]:
        """The videos that are cameras by themselves, by their folder."""
        videos = defaultdict(list)
        for camera, files in self._files.items():
            if camera in files:
                videos[camera.parent].append(camera)
        return videos


def _is_date(folder: Path) -> bool:
    """An earlier release took such a folder for a camera. It gets no more files."""
    return read_folder(folder.as_posix()).is_dated


def _may_be_of(video: Path, camera: Path) -> bool:
    """A quick test, which saves reading most names."""
    return camera == read_folder(video.parent.as_posix()).path or camera.name.partition("_")[0] in video.name

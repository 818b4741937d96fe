"""Cameras' names for people."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path


def camera_names(cameras: Collection[Path]) -> dict[Path, str]:
    """The fewest last parts of each camera's path that no other ends with."""
    ends = {camera: [camera.parts[-count:] for count in range(1, len(camera.parts) + 1)] for camera in cameras}
    uses = Counter(end for own in ends.values() for end in own)
    return {camera: Path(*next(end for end in own if uses[end] == 1)).as_posix() for camera, own in ends.items()}

"""Which of a user's files are footage, and what is passed over."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, walk
from input_pipeline.media.files import is_video as is_video
from input_pipeline.recorders.cameras import cameras_of

_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_LITTER = ("Thumbs.db", "desktop.ini")


@dataclasses.dataclass(frozen=True)
class FootageFiles:
    files: list[Path]
    passed_over: Counter[str]  # by kind, such as ".txt"
    unreadable: dict[Path, str]  # folders and links, each with its message


def find_footage(source: Path) -> FootageFiles:
    """A file of any name, or the images and videos under a folder, known by their endings."""
    files: list[Path] = []
    passed_over: Counter[str] = Counter()
    errors: dict[Path, OSError] = {}
    for file in [source] if source.is_file() else walk(source, errors):
        if file.name in _LITTER or file.name.startswith("._"):
            continue
        if file == source or (file.suffix.lower() in _SUFFIXES and file.is_file()):
            files.append(file)
        else:
            passed_over[file.suffix.lower() or "unsuffixed"] += 1
    messages = {path: f"{path}: {error.strerror}. Make it readable, or remove it." for path, error in errors.items()}
    return FootageFiles(files, passed_over, messages)


def find_files(
    roots: Sequence[Path], pattern: str | None = None, known: Mapping[Path, Path] | None = None
) -> tuple[FootageFiles, dict[Path, Path]]:
    """Each file once, by its real path, and its camera: a path that need not exist, whose last part is its name.

    Args:
        pattern: says where a path names its camera, in place of the usual rule.
        known: the cameras of files that are indexed already. They keep them, and new files may join them.
    """
    named: dict[Path, Path] = {}
    passed_over: Counter[str] = Counter()
    unreadable: dict[Path, str] = {}
    for root in roots:
        found = find_footage(root)
        if not found.files:
            others = f", only other files ({by_kind(found.passed_over)})" if found.passed_over else ""
            cause = f"holds no images or videos{others}" if root.is_dir() else "not found"
            raise InputError("\n".join([*found.unreadable.values(), f"{root}: {cause}. Check the path."]))
        for file in found.files:
            named.setdefault(file, root)
        passed_over += found.passed_over
        unreadable |= {path.parent.resolve() / path.name: message for path, message in found.unreadable.items()}
    cameras = dict(real_files_and_cameras(named, pattern, known).values())
    return FootageFiles(list(cameras), passed_over, unreadable), cameras


def real_files_and_cameras(
    named: Mapping[Path, Path], pattern: str | None = None, known: Mapping[Path, Path] | None = None
) -> dict[Path, tuple[Path, Path]]:
    """The real path and the camera of each file, given the file or folder by which it was named.

    A link to a file belongs to the camera of the place where the link is. Of several ways to a file, the first counts.
    """
    real_folder = functools.cache(Path.resolve)
    real_files = {}
    places: dict[Path, Path] = {}
    roots = {}
    for file, root in named.items():
        place = real_folder(file.parent) / file.name
        real = place.resolve() if place.is_symlink() else place
        real_files[file] = real
        if real not in places:
            places[real] = real if known and real in known else place
            roots[places[real]] = real_folder(root.parent if file == root else root)
    cameras = cameras_of(roots, pattern, known)
    # A video that is a camera by itself goes by its real path.
    cameras |= {place: real for real, place in places.items() if cameras[place] == place}
    return {file: (real, cameras[places[real]]) for file, real in real_files.items()}


def by_kind(passed_over: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in passed_over.most_common())

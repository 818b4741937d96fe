"""Which of a user's files are footage, and what is passed over."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, walk
from input_pipeline.media.images import is_image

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
        if file == source or (file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and file.is_file()):
            files.append(file)
        else:
            passed_over[file.suffix.lower() or "unsuffixed"] += 1
    messages = {path: f"{path}: {error.strerror}. Make it readable, or remove it." for path, error in errors.items()}
    return FootageFiles(files, passed_over, messages)


def find_files(roots: Sequence[Path]) -> tuple[FootageFiles, dict[Path, Path]]:
    """Each file once, by its real path, and its camera."""
    cameras: dict[Path, Path] = {}
    passed_over: Counter[str] = Counter()
    unreadable: dict[Path, str] = {}
    for root in roots:
        found = find_footage(root)
        if not found.files:
            others = f", only other files ({by_kind(found.passed_over)})" if found.passed_over else ""
            cause = f"holds no images or videos{others}" if root.is_dir() else "not found"
            raise InputError("\n".join([*found.unreadable.values(), f"{root}: {cause}. Check the path."]))
        for file in found.files:
            cameras.setdefault(file.resolve(), camera_of(file, root).resolve())
        passed_over += found.passed_over
        unreadable |= {path.parent.resolve() / path.name: message for path, message in found.unreadable.items()}
    return FootageFiles(list(cameras), passed_over, unreadable), cameras


def is_video(path: Path) -> bool:
    """By the file's ending, or by its content if that says nothing."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or (suffix not in IMAGE_SUFFIXES and not is_image(path))


def by_kind(passed_over: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in passed_over.most_common())


def camera_of(file: Path, source: Path) -> Path:
    """A subfolder of the folder named, or a video that lies directly in it. Loose stills are one camera."""
    if file != source and file.parent != source:
        return source / file.relative_to(source).parts[0]
    return file if is_video(file) else file.parent

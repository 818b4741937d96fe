"""Your own crops, in folders by split, by camera and by person, each of which may be absent."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from input_pipeline.common.errors import InputError
from input_pipeline.media.files import children, files_in, files_under
from input_pipeline.readers.categories import listed
from input_pipeline.readers.crops import crop_names
from input_pipeline.readers.crops.crop_names import JUNK, JUNK_PERSON, camera_in_name, is_camera_folder, person_in_name
from input_pipeline.readers.splits import by_part, part_of_folder
from input_pipeline.records import UNLABELLED, Crop, CropSet, ReadOptions

LAYOUT = (
    "images in the folder, in a subfolder per person, or in cam1/, cam2/ and so on; any of these in train/, query/ "
    "and gallery/"
)
ORIGIN = "your own cameras"

_DISTRACTOR = "0000"
_SAYS_NOTHING = re.compile(r"images?|imgs?|crops|\d{4}-\d\d-\d\d", re.IGNORECASE)  # of who is in the folder
_SAYS_PERSON = re.compile(r"(person|pid|id)([\d _-].*)", re.IGNORECASE)


class _File(NamedTuple):
    path: Path
    camera_folder: str | None
    folders: list[str]  # the others below its split's, of which the first is the person's

    @property
    def person(self) -> str | None:
        return self.folders[0] if self.folders else person_in_name(self.path.name)


def matches(root: Path) -> bool:
    return next(files_under(root), None) is not None


def read(root: Path, split: str, options: ReadOptions) -> CropSet:
    """Without splits, both are the whole folder. Without query/, each person's first crop from each camera is one."""
    while len(entries := _subfolders(root)) == 1 and not files_in(root) and not _part(entries[0]):
        root = entries[0]  # unzipping adds a level
    parts, unused = _parts(root)
    files = {part: _files(folder) for part, folder in parts.items()}
    cameras = crop_names.camera_numbers({f.camera_folder for each in files.values() for f in each if f.camera_folder})
    main = files.get("train" if split == "train" else "gallery", [])
    queries = [] if split == "train" else files.get("query", [])

    def crop(file: _File, identity: int) -> Crop:
        name = "/".join([*file.folders[1:], file.path.name])
        camera = cameras[file.camera_folder] if file.camera_folder else camera_in_name(name)
        return Crop(file.path.relative_to(root).as_posix(), file.path, identity, camera)

    if not options.labels:
        return CropSet([crop(file, UNLABELLED) for file in main])
    for chosen in (main, queries):
        _check_folders_are_people(root, chosen)
    left_out: Counter[str] = Counter()
    distractor = _DISTRACTOR if _has_distractors(main, queries) else None
    identities: dict[str, int] = {}

    def labelled(chosen: list[_File]) -> list[Crop]:
        crops = []
        for file in chosen:
            if (person := file.person) == JUNK_PERSON:
                left_out[JUNK] += 1
            elif person is not None and person != distractor:
                without_leading_zeros = re.sub(r"^0+(?=\d+$)", "", person)
                crops.append(crop(file, identities.setdefault(without_leading_zeros, len(identities))))
            elif person is None or split == "test":
                crops.append(crop(file, UNLABELLED))
            else:
                left_out["distractors (person 0000)"] += 1
        return crops

    crops = labelled(main)
    notes = []
    if unused:
        notes.append(f"not read: {listed(path.name for path in unused)}")
    if any(file.person and not file.folders for file in main):
        notes.append("identities are the numbers that begin the files' names")
    if split == "train":
        return CropSet(crops, [], left_out, notes)
    return CropSet(crops, labelled(queries) if queries else _first_of_each_view(crops), left_out, notes)


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in children(folder) if entry.is_dir()]


def _part(folder: Path) -> str | None:
    name = re.sub(r"^(bounding_box|images?)_|[ _-](set|images)$", "", folder.name.lower())
    if name in ("query", "queries", "probe"):
        return "query"
    return "gallery" if name == "gallery" else part_of_folder(name)


def _parts(root: Path) -> tuple[dict[str, Path], list[Path]]:
    """The folders of train, query and gallery, and what lies unused beside them."""
    folders = _subfolders(root)
    found = by_part(folders, _part)
    if not found or (len(found) == 1 and found.keys() <= {"test", "val"} and len(folders) > 1):  # someone called Val
        return {"train": root, "gallery": root}, []
    for same in found.values():
        if len(same) > 1:
            raise InputError(f"{root}: {listed(each.name for each in same)} name the same split. Keep one of them.")
    parts: dict[str, Path] = {part: found[part][0] for part in ("train", "query", "gallery") if part in found}
    held_out = next((found[part][0] for part in ("test", "val") if part in found), None)
    if held_out and "gallery" not in parts:
        inner = by_part(_subfolders(held_out), _part)
        parts |= {"gallery": held_out} | {part: inner[part][0] for part in ("query", "gallery") if part in inner}
    used = {root / folder.relative_to(root).parts[0] for folder in parts.values()}
    return parts, [path for path in folders + files_in(root) if path not in used]


def _files(folder: Path) -> list[_File]:
    """Loose files first. At the top, c1 is a camera only among cameras: it may be a person between b1 and d1."""
    paths = sorted(files_under(folder), key=lambda path: path.parent != folder)
    chains = {
        parent: [name for name in parent.relative_to(folder).parts if not _SAYS_NOTHING.fullmatch(name)]
        for parent in {path.parent for path in paths}
    }
    first = 0 if all(is_camera_folder(chain[0]) for chain in chains.values() if chain) else 1
    meanings = {parent: _camera_and_others(chain, first) for parent, chain in chains.items()}
    return [_File(path, *meanings[path.parent]) for path in paths]


def _camera_and_others(folders: list[str], first: int) -> tuple[str | None, list[str]]:
    """The first camera among nested folders, from this depth on, and the other folders."""
    for depth in range(first, len(folders)):
        if is_camera_folder(folders[depth]):
            return crop_names.camera_key(folders[depth]), folders[:depth] + folders[depth + 1 :]
    return None, folders


def _check_folders_are_people(root: Path, files: list[_File]) -> None:
    """Refuses folders that may as well be cameras, splits or batches, each with many people."""
    inside, names = defaultdict(set), defaultdict(list)
    for file in files:
        if file.folders and not _SAYS_PERSON.fullmatch(file.folders[0]):
            inside[file.folders[0]].update(file.folders[1:2])
            names[file.folders[0]].append(person_in_name(file.path.name))
    uses = Counter(name for below in inside.values() for name in below)
    for folder, below in inside.items():
        is_numbered = re.fullmatch(r"-?\d+", folder)
        numbered = [name for name in below if name.isdecimal() or _SAYS_PERSON.fullmatch(name)]
        recurring = [name for name in below if uses[name] > 1]
        # In a folder that is itself a number, numbered subfolders may be one person's tracks.
        holds_people = set(numbered) & set(recurring) if is_numbered else numbered or recurring
        if re.fullmatch(r"cam(era)?[ _-]?\d+|train|query|gallery", folder, re.IGNORECASE):
            cause = "is named like a camera or a split, but stands where a person's folder does"
        elif len(below) > 1 and holds_people:
            cause = f"may be one person, or hold the people {listed(below, 3)}"
        elif not is_numbered and all(names[folder]) and 1 < len(set(names[folder])) < len(names[folder]):
            cause = "may be one person, but its files are named as those of several"
        else:
            continue
        raise InputError(
            f"{root}: the folder {folder} {cause}. Name every camera's folder like cam1 or cam_gate, and a person's "
            f"like person_{folder}. Splits go at the top, as train/, query/ and gallery/."
        )


def _has_distractors(files: list[_File], queries: list[_File]) -> bool:
    """Person 0000 is nobody in sets made like Market-1501, and the first person in those that count from 0."""
    like_market = any(file.person == JUNK_PERSON or re.match(r"0000_c\d+s\d", file.path.name) for file in files)
    return like_market and all(query.person != _DISTRACTOR for query in queries)


def _first_of_each_view(crops: list[Crop]) -> list[Crop]:
    first: dict[tuple[int, int], Crop] = {}
    for crop in crops:
        if crop.identity != UNLABELLED:
            first.setdefault((crop.identity, crop.camera), crop)
    return list(first.values())

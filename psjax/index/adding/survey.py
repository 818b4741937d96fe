"""Looking the footage over before the long work: its files, their cameras and starts, and any boxes that are given."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.common.text import counted
from input_pipeline.media.footage_files import FootageFiles, find_files, is_video
from input_pipeline.media.times import zone_name
from input_pipeline.recorders.starts import Start, describe_cameras, starts_of
from psjax.index.catalogue import Catalogue
from psjax.index.moves import file_versions
from psjax.index.starts import stored_start

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Survey:
    footage: FootageFiles
    cameras: dict[Path, Path]  # of each file that is to be in the index
    versions: dict[Path, str]  # of those that can be reached
    starts: dict[Path, Start | None]
    box_files: dict[Path, Path]  # of the videos whose boxes are given
    expired: int  # files that are left out, as they are no later than what `forget --before` has removed


def survey(
    roots: Sequence[Path], catalogue: Catalogue, pattern: str | None, zone: str | None, boxes: Path | None
) -> Survey:
    """Logs the cameras with their times. `pattern` and `zone` are by default those that the index has."""
    settings = catalogue.settings
    pattern = pattern or settings.pattern
    zone = zone_name(zone or settings.time_zone)
    known = catalogue.sources_by_path()
    footage, cameras = find_files(roots, pattern, catalogue.cameras_of_files())
    versions = file_versions(cameras)

    known_starts = {}
    if (pattern, zone) == (settings.pattern, settings.time_zone):
        for file, source in known.items():
            if source.origin is not None and versions.get(file) == source.version:
                known_starts[file] = stored_start(source)
    starts = starts_of(cameras, zone, pattern, known_starts)

    expired = set()
    if settings.forgotten_until is not None:
        for file, start in starts.items():
            if file not in known and start.seconds + catalogue.camera(cameras[file]).offset <= settings.forgotten_until:
                expired.add(file)
    cameras = {file: camera for file, camera in cameras.items() if file not in expired}

    in_zone = f", with times in {zone}" if starts else ""
    log.info("Found %s%s:", counted(len(set(cameras.values())), "camera"), in_zone)
    for line in describe_cameras(cameras, starts, zone):
        log.info("  %s", line)
    box_files = _box_files([file for file in cameras if is_video(file)], boxes) if boxes else {}
    return Survey(footage, cameras, versions, {file: starts.get(file) for file in cameras}, box_files, len(expired))


def _box_files(videos: Sequence[Path], folder: Path) -> dict[Path, Path]:
    from input_pipeline.readers.given_boxes import find_box_files  # slow to import

    return find_box_files(videos, folder)

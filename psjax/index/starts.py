"""Keeping the start of each indexed file, on the clock of the index's time zone."""

import logging
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.times import zone_name
from input_pipeline.recorders.starts import Start, starts_of
from psjax.index.catalogue import Source
from psjax.index.writer import IndexWriter

log = logging.getLogger(__name__)


def stored_start(source: Source) -> Start | None:
    """Without its camera's offset."""
    return None if source.start is None else Start(source.start, source.origin or "")


def set_clock(writer: IndexWriter, zone: str | None, pattern: str | None = None) -> None:
    """Stores a zone, by default the one that the index has or else the machine's. A change has starts sought again."""
    settings = writer.catalogue.settings
    zone = zone_name(zone or settings.time_zone)
    pattern = pattern or settings.pattern
    if (zone, pattern) != (settings.time_zone, settings.pattern):
        writer.change_settings(time_zone=zone, pattern=pattern)
        for source in list(writer.catalogue.sources.values()):
            writer.put_source(source, origin=None)


def store_missing_starts(writer: IndexWriter, found: Mapping[Path, Start | None] | None = None) -> None:
    """Seeks those that have not been sought, unless they are `found`. A file that no longer tells one keeps its own."""
    set_clock(writer, None)
    settings = writer.catalogue.settings
    sources = [source for source in writer.catalogue.sources.values() if source.origin is None]
    cameras = {source.path: source.camera for source in sources}
    try:
        starts = starts_of(cameras, zone_name(settings.time_zone), settings.pattern, found)
    except InputError as error:
        log.warning("Some files have no clock until `psjax index` is given a pattern. %s", error)
        starts = {file: start for file, start in (found or {}).items() if start}
    for source in sources:
        if start := starts.get(source.path):
            writer.put_source(source, start=start.seconds, origin=start.origin)
        else:
            writer.put_source(source, origin="" if source.start is None else "path")

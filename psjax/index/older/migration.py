"""Storing an index of format 1 or 2 in the current format. It needs no footage, and every sighting keeps its id."""

import dataclasses
import logging
from pathlib import Path

from input_pipeline.common.parallel import progress
from psjax.index.header import FORMAT_VERSION
from psjax.index.older.formats import OlderIndex
from psjax.index.older.statistics import pooled_record
from psjax.index.writer import IndexWriter, create_index

log = logging.getLogger(__name__)


def write_as_current(folder: Path, draft: Path) -> None:
    """Writes all but the model into `draft`."""
    older = OlderIndex(folder)
    catalogue = older.catalogue
    log.info("%s is stored in format %d now, which older releases cannot read.", folder, FORMAT_VERSION)
    create_index(draft, dataclasses.replace(older.header, format_version=FORMAT_VERSION))
    with IndexWriter(draft) as writer:
        writer.take_over(catalogue)
        writer.change_settings(pooled_statistics=pooled_record(catalogue))
        for source in progress(catalogue.sources.values(), "Upgrading", unit="file"):
            writer.put_observations(source, older.observations(source) if source.sightings else None)
        writer.alert_readers()
        writer.commit()

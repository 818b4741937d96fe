"""Indexes of embeddings that are made by hand, and what an index holds as plain values."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from psjax.index.adding.summarising import Appearance, with_appearances, without_embeddings
from psjax.index.header import Header
from psjax.index.observations import ROW, STILL
from psjax.index.writer import IndexWriter, create_index
from psjax.matching.opened_index import Index


def made_index(folder, files, size):
    """`files` has each path's detections: a track, a frame, a box and an embedding. A frame lasts a second."""
    create_index(folder, Header(size))
    with IndexWriter(folder) as writer:
        for name, detections in files.items():
            appearances = defaultdict(Appearance)
            for track, frame, _, embedding in detections:
                appearances[track].add(embedding, 1, 0)
                appearances[track].offer_view(frame, embedding, 0)
            rows = np.array([(track, frame, max(frame, 0), 1, box) for track, frame, box, _ in detections], ROW)
            path, last = Path(name), int(rows["frame"].max())
            progress = {"is_begun": True, "complete": True, "next_frame": last + 1, "length": max(last, 0)}
            source = writer.add_source(path, path.parent if last == STILL else path, "", 1, **progress)
            observations = without_embeddings(rows[np.argsort(rows["track"], kind="stable")], [], [])
            writer.put_observations(source, with_appearances(observations, appearances))
        writer.commit()
    return Index(folder)


def content(folder):
    """Sorted (file's name, track, its frames, its boxes, its mean embedding as stored)."""
    index = Index(folder)
    result = []
    for sighting, track in enumerate(index.sightings.tracks.tolist()):
        rows, name = index.rows_of(sighting), index.source_of_sighting(sighting).path.name
        mean = index.sightings.means[sighting]["codes"].tolist()
        result.append((name, track, rows["frame"].tolist(), rows["box"].tolist(), mean))
    return sorted(result)

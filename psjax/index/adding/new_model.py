"""Moving an index to another model. Boxes, tracks, ids and all that the user has said stay; embeddings are made anew.

The work is done in a draft, so the index can be searched meanwhile, and a stopped move goes on.
"""

import dataclasses
import shlex
from collections import defaultdict
from pathlib import Path

import numpy as np

from input_pipeline.common.boxes import clip_boxes
from input_pipeline.common.errors import InputError
from input_pipeline.common.parallel import prefetched, progress
from input_pipeline.common.text import counted
from input_pipeline.media.light import COLOUR, light_of
from psjax.index import backdrops
from psjax.index.adding.summarising import Appearance, with_appearances
from psjax.index.catalogue import Source
from psjax.index.folder import DRAFT, adopt_draft, discard_draft
from psjax.index.footage import read_frames, surest_of_parts
from psjax.index.header import damaged, read_header, require_header
from psjax.index.model_copy import header_for, model_of_index, start_index
from psjax.index.observations import Observations, file_of, read_observations
from psjax.index.writer import IndexWriter
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes
from psjax.models.two_step import TwoStepModel

_SECONDS_BETWEEN_EMBEDDINGS = 1.0  # of a sighting
_FEWEST_EMBEDDINGS, _MOST_EMBEDDINGS = 4, 32


def move_to_model(writer: IndexWriter, run: str) -> None:
    """For an index that is claimed. The writer is of no use afterwards."""
    folder, catalogue = writer.folder, writer.catalogue
    _check_footage(writer)
    model = _with_detector(load(run), model_of_index(folder))
    if (begun := read_header(folder / DRAFT)) is None or begun.model != header_for(model).model:
        discard_draft(folder)
        start_index(folder / DRAFT, model, run)
    size = require_header(folder).embedding_size
    with IndexWriter(folder / DRAFT) as draft:
        done = draft.catalogue.sources.values()
        draft.remove_sources([source for source in done if source != catalogue.sources.get(source.id)])
        waiting = [source for source in catalogue.sources.values() if source.id not in draft.catalogue.sources]
        for source in progress(waiting, "Embedding", unit="file"):
            if source.sightings:
                draft.put_observations(source, _embedded_anew(model, source, _read(folder, source, size)))
                draft.commit()
            else:
                draft.put_source(source)
        draft.take_over(catalogue)
        _drop_statistics(draft)
        draft.alert_readers()
        draft.commit()
        draft.sweep()
    adopt_draft(folder)


def _drop_statistics(draft: IndexWriter) -> None:
    """Those of format 1 or 2 belong to the old model."""
    draft.change_settings(pooled_statistics=None)
    for path, camera in list(draft.catalogue.cameras.items()):
        draft.put_camera(path, dataclasses.replace(camera, statistics=None))


def _check_footage(writer: IndexWriter) -> None:
    missing = [each.path for each in writer.catalogue.sources.values() if each.sightings and not each.is_at_hand]
    if missing:
        index = shlex.quote(str(writer.folder))
        raise InputError(
            f"A new model needs the footage, and {counted(len(missing), 'file has', 'files have')} moved, changed or "
            f"gone, such as {missing[0]}. First run `psjax relocate {index} NEW_PLACE`, `psjax index`, or "
            f"`psjax forget {index} --missing`."
        )


def _with_detector(model: Model, old: Model) -> Model:
    """An index keeps its detector, so that later footage is searched as the earlier was."""
    if isinstance(old, TwoStepModel) and model.embeds_crops:
        return TwoStepModel(**model.fields(), detector=old.detector).in_dtype(model.dtype)
    return for_scenes(model) if old.finds_people else model


def _read(folder: Path, source: Source, size: int) -> Observations:
    try:
        return read_observations(file_of(folder, source.id), size)
    except FileNotFoundError as error:
        raise damaged(file_of(folder, source.id)) from error


def _embedded_anew(model: Model, source: Source, observations: Observations) -> Observations:
    chosen = _rows_to_embed(observations)
    is_crop = model.embeds_crops and source.is_crop
    embedded = []
    views: list[np.ndarray] = []
    for frame, image in prefetched(read_frames(source, observations, chosen)):
        rows = observations.rows[chosen[frame]]
        embeddings = model.embed(image, None if is_crop and len(rows) == 1 else _within(rows["box"], image))
        light = COLOUR if is_crop else light_of(image)
        embedded += [(frame, row, embedding, light) for row, embedding in zip(rows, embeddings, strict=True)]
        if not is_crop and not observations.backdrop.size and len(views) < backdrops.FRAMES:
            views.append(backdrops.backdrop_of(image))

    appearances: dict[int, Appearance] = defaultdict(Appearance)
    for frame, row, embedding, light in sorted(embedded, key=lambda each: each[0]):
        appearances[int(row["track"])].add(embedding, float(row["score"]), light)
        appearances[int(row["track"])].offer_view(frame, embedding, light)
    if views:  # an index of format 1 or 2 had none
        observations = dataclasses.replace(observations, backdrop=backdrops.usual_backdrop(views))
    return with_appearances(observations, appearances)


def _rows_to_embed(observations: Observations) -> dict[int, list[int]]:
    """By frame: a few of each sighting, spread over its time."""
    chosen = defaultdict(list)
    for sighting in observations.sightings:
        own = observations.rows_of(sighting["first"]["track"])
        seconds = sighting["last"]["seconds"] - sighting["first"]["seconds"]
        count = int(np.clip(seconds / _SECONDS_BETWEEN_EMBEDDINGS, _FEWEST_EMBEDDINGS, _MOST_EMBEDDINGS))
        for place in surest_of_parts(observations.rows[own], count):
            chosen[int(observations.rows["frame"][own.start + place])].append(own.start + place)
    return dict(chosen)


def _within(boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Clipped to the image, and at least a pixel wide and tall, which a stored box may not be."""
    height, width, _ = image.shape
    boxes, _ = clip_boxes(boxes, height, width)
    corners = np.minimum(boxes[:, :2], (width - 1, height - 1))
    return np.hstack([corners, np.maximum(boxes[:, 2:], corners + 1)])

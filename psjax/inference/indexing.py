"""Adding images and videos to an index."""

import os
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.media.footage_files import find_files, is_video
from psjax.index.adding import Adder, IndexSummary
from psjax.index.catalogue import AS_CROP, AS_SCENE, Source
from psjax.index.folder import check_index_folder, opened_for_adding
from psjax.index.model_copy import dtype_of
from psjax.index.moves import follow_moves, store_missing_digests
from psjax.index.sighting_table import store_missing_tracks
from psjax.index.store import PathLike, explaining_failed_writes
from psjax.models.loading import load
from psjax.models.model import Model
from psjax.models.ready import for_scenes


def build_index(
    run: PathLike, sources: Sequence[PathLike], out: PathLike, stride: int | None = None, images: str | None = None
) -> IndexSummary:
    """Indexes what is new or changed among images, videos and folders of them.

    What cannot be read, be it a folder, a file or part of a video, is listed in the summary, and the rest is indexed.

    Args:
        run: a run, or "ready". A re-ID run finds people with the ready detector.
        stride: take every n-th frame of a video. By default, three a second, or what the index already has of it.
        images: "scenes" or "crops". By default they are crops to a re-ID run, and scenes to any other.
    """
    if stride is not None and stride < 1:
        raise InputError(f"The stride must be at least 1, not {stride}.")
    if images not in (None, "scenes", "crops"):
        raise InputError(f"Images are taken for 'scenes' or for 'crops', not {images!r}.")
    roots = [Path(source).expanduser() for source in sources]
    folder = Path(out).expanduser()
    footage, cameras = find_files(roots)
    check_index_folder(folder)

    model = load(run, dtype_of(folder))
    stills_are_scenes = model.finds_people if images is None else images == "scenes"
    crop_model = model.for_crops() if model.embeds_crops or not stills_are_scenes else None
    image_stride = AS_SCENE if crop_model and stills_are_scenes else AS_CROP
    if stills_are_scenes or any(map(is_video, footage.files)):
        model = for_scenes(model)

    def model_for(source: Source) -> Model:
        return crop_model if crop_model and source.is_crop else model

    summary = IndexSummary(passed_over=footage.passed_over)
    with explaining_failed_writes(folder), opened_for_adding(folder, model, os.fspath(run)) as store:
        summary.moved = follow_moves(store, cameras)
        adder = Adder(store, summary)
        adder.drop_stale_problems(roots)
        for path, message in footage.unreadable.items():
            adder.fail(path, message)
        files = adder.list_files(footage.files, cameras, stride, image_stride)
        adder.add_files(files, model_for, model.per_camera)
        store_missing_tracks(store)
        store_missing_digests(store)
        store.compact()
        summary.detections = store.size
    return summary

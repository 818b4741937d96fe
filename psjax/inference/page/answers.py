"""What the page asks of an index, as JSON values and pictures. The work is that of the commands' own functions."""

import contextlib
import dataclasses
import functools
import gc
import io
import secrets
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import printable
from input_pipeline.media.drawing import shrunk
from input_pipeline.media.images import ImageTooLargeError, cut_out, encode, read_image, resize_crop
from input_pipeline.media.times import as_seconds, iso_time
from input_pipeline.media.video import FRAMES_PER_SECOND
from psjax.index.catalogue import Source, change_marks
from psjax.index.coverage import omissions
from psjax.index.footage import check_at_hand, detections_along, frame_at, frames_of, pictures
from psjax.index.header import PathLike
from psjax.index.observations import STILL
from psjax.index.sighting_table import detections_in
from psjax.inference.searching import search
from psjax.matching.grouping import Person, longest_sightings, numbered_people
from psjax.matching.opened_index import Index
from psjax.matching.ranking import Hits, verdict
from psjax.matching.sightings import sightings_at
from psjax.matching.views import EmbeddedView, embed_picture, is_surely_a_crop
from psjax.models.numbering import people_in
from psjax.reports.rendering import data_address
from psjax.reports.search_page import search_page
from psjax.reports.timelines import timelines

if TYPE_CHECKING:
    from psjax.models.model import Model

Json = dict[str, Any]

_PEOPLE_AT_ONCE = 24
_COVERS = 4  # crops on a person's card
_CLIP_FRAMES = 30  # in one answer
_MOST_CROPS = 8
_MOST_HITS = 500
_PICTURE_SIZE = (1080, 1920)
_CLIP_SIZE = (540, 960)
_TILE = (192, 80)
_KEPT_PHOTOS = 16
_KEPT_VIEWS = 32
_KEPT_STRIPS = 4096
_REOPENING_SHARE = 0.05  # of the time, while another process keeps adding to the index


class Answers:
    def __init__(self, folder: PathLike) -> None:
        self._lock = threading.Lock()
        self._photos: dict[str, tuple[str, bytes]] = {}  # each one's name and file, by its key
        self._view = functools.lru_cache(_KEPT_VIEWS)(self._read_view)
        self._strip = functools.lru_cache(_KEPT_STRIPS)(_strip)
        self._stills = functools.cache(_stills)
        self._folder = Path(folder).expanduser()
        self._models: dict[str, Model] = {}  # the loaded one, by its stamp
        self._index: Index | None = self._opened()

    @property
    def index(self) -> Index:
        """Opened again if it has changed, so that added footage appears and forgotten footage does not."""
        with self._lock:
            changes, urgent_changes = change_marks(self._folder)
            has_changed = changes != self._changes and time.monotonic() > self._due
            if has_changed or urgent_changes != self._urgent_changes:
                self._close()
            self._index = self._index or self._opened()
            return self._index

    def _close(self) -> None:
        """Frees the index before it is opened again, as two of a large one may not fit in memory."""
        self._index = None
        for cache in (self._view, self._strip, self._stills):
            cache.cache_clear()
        gc.collect()

    def _opened(self) -> Index:
        start = time.monotonic()
        self._changes, self._urgent_changes = change_marks(self._folder)
        index = Index(self._folder, self._models)
        index.prepare()
        self._due = start + (time.monotonic() - start) / _REOPENING_SHARE
        return index

    def warm_up(self) -> None:
        """Loads and compiles what a photo needs."""
        with contextlib.suppress(InputError):  # it is shown when a photo needs the model
            embed_picture(self.index, "", np.zeros((128, 64, 3), np.uint8), None)

    def overview(self) -> Json:
        index = self.index
        reels = [
            {"path": f"videos/{video.id}", "name": _name(index, video), "length": video.length}
            for own in index.sources_of_camera
            for video in own
            if video.is_video
        ]
        reels += [
            {"path": f"stills/{camera}", "name": printable(index.camera_names[camera]), "stills": len(own)}
            for camera, own in self._stills(index).items()
        ]
        counts = {"detections": int(index.sightings.counts.sum()), "sightings": len(index.sightings)}
        names = {"name": printable(index.folder.resolve().name), "cameras": index.camera_names}
        first = np.nanmin(index.file_spans[:, 1], initial=np.inf)
        start = iso_time(first, index.zone) if np.isfinite(first) else None
        lacking = list(map(printable, omissions(index.catalogue)))
        return names | counts | {"reels": reels, "start": start, "omissions": lacking}

    def people(self, skip: int) -> Json:
        index = self.index
        cards = list(map(_card, numbered_people(index, min(skip, len(index.sightings)) + 1, _PEOPLE_AT_ONCE)))
        return {"total": index.people_count, "people": cards}

    def person(self, number: int) -> Json:
        index = self.index
        if not 1 <= number <= index.people_count:
            raise InputError(f"The index has no person {number}.")
        (person,) = numbered_people(index, number, 1)
        lanes = timelines(index, np.flatnonzero(index.person_of_sighting == number).tolist())
        return _card(person) | {"all": person.sightings, "timelines": lanes}

    def moment(self, number: int, at: str) -> Json:
        """The indexed frame near a time with its people, or else the frame at that time."""
        index = self.index
        seconds = as_seconds(at)
        source = index.source(number)
        rows, sightings = index.rows_in(source)
        times = np.unique(rows["seconds"])
        step = max(source.interval, 1 / FRAMES_PER_SECOND)
        if len(times) and np.abs(times - seconds).min() <= 0.6 * step:
            seconds = float(times[np.abs(times - seconds).argmin()])
            is_shown = rows["seconds"] == seconds
            ((_, image),) = frames_of(index, source, rows["frame"][is_shown][:1].tolist())
        else:
            seconds, image = frame_at(index, source, seconds)
            is_shown = np.zeros(len(rows), bool)
        return _picture(image) | {
            "before": times[times < seconds][-1:].tolist(),
            "after": times[times > seconds][:1].tolist(),
            "view": {"source": number, "at": round(seconds, 3)},
            "name": _name(index, source),
            "time": index.time_of(source, seconds),
            "people": sightings_at(index, detections_in(rows[is_shown], sightings[is_shown])),
        }

    def still(self, camera: int, place: int) -> Json:
        index = self.index
        own = self._stills(index).get(camera, [])
        if place >= len(own):
            raise InputError("The index has no such still. Reload the page.")
        source = own[place]
        ((_, image),) = frames_of(index, source, [STILL])
        return _picture(image) | {
            "before": [place - 1] if place > 0 else [],
            "after": [place + 1] if place + 1 < len(own) else [],
            "view": {"source": source.id},
            "name": _name(index, source),
            "time": index.time_of(source, 0),
            "people": sightings_at(index, detections_in(*index.rows_in(source))),
        }

    def clip(self, name: str, skip: int) -> Json:
        """Some frames of a sighting, in order."""
        index = self.index
        sighting = index.sightings.with_id(name)
        source = index.source_of_sighting(sighting)
        check_at_hand(index, source)
        detections = detections_in(index.rows_of(sighting)[skip : skip + _CLIP_FRAMES], sighting)
        shots = pictures(index, detections, lambda _, image: _picture(image, _CLIP_SIZE))
        frames = [
            shots[detection] | {"box": seen.box, "seconds": seen.seconds, "time": seen.time}
            for detection, seen in zip(detections, sightings_at(index, detections), strict=True)
            if detection in shots
        ]
        if not frames:
            raise InputError(f"{source.path}: these frames cannot be read. Index it again.")
        where = {"name": _name(index, source), "video": source.id if source.is_video else None}
        return where | {"frames": frames, "total": int(index.sightings.counts[sighting])}

    def crops(self, name: str, count: int) -> bytes:
        return self._strip(self.index, name, min(max(count, 1), _MOST_CROPS))

    def photo(self, name: str, content: bytes) -> Json:
        """Keeps the latest few in memory, and says who is in this one."""
        try:
            image = read_image(io.BytesIO(content))
        except InputError as error:
            cause = "is too large" if isinstance(error, ImageTooLargeError) else "is not an image that can be read"
            raise InputError(f"{name} {cause}. Choose a JPEG or PNG of up to 64 megapixels.") from error
        index = self.index
        key = secrets.token_hex(8)
        is_crop = is_surely_a_crop(image)
        with self._lock:
            self._photos = dict([*self._photos.items(), (key, (name, content))][-_KEPT_PHOTOS:])
        people = people_in(index.model, image) if index.model.finds_people and not is_crop else []
        return _picture(image) | {"view": {"photo": key}, "name": name, "people": people, "is_crop": is_crop}

    def search(self, asked: Any) -> Json:
        index = self.index
        hits = self._hits(index, asked)
        chosen = [*hits.query.like, *(index.sightings.with_id(hit.id) for hit in hits)]
        return {
            "hits": hits,
            "verdict": verdict(hits),
            "timelines": timelines(index, chosen, hits.query.cameras, labelled=True),
        }

    def report(self, asked: Any) -> bytes:
        index = self.index
        hits = self._hits(index, asked)
        return search_page(index, hits, [hits.query])

    def _hits(self, index: Index, asked: Any) -> Hits:
        try:
            views = [
                (str(view.get("photo", "")), int(view.get("source", 0)), str(view.get("at", "")), _box(view))
                for view in asked.get("views", [])
            ]
            options: Json = {name: list(map(str, asked.get(name, []))) for name in ("like", "unlike", "cameras")}
            options |= {name: str(asked[name]) for name in ("start", "end") if asked.get(name)}
            options |= {"top": min(int(asked.get("top", 10)), _MOST_HITS), "other_cameras": bool(asked.get("others"))}
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"That is not a search that the page makes ({error}). Reload it.") from error
        return search(index, views=[self._view(index, *view) for view in views], **options)

    def _read_view(self, index: Index, photo: str, number: int, at: str, box: tuple[float, ...] | None) -> EmbeddedView:
        if photo:
            if photo not in self._photos:
                raise InputError("A photo of this query is no longer held. Remove it from the query, and add it again.")
            name, content = self._photos[photo]
            return embed_picture(index, name, read_image(io.BytesIO(content)), box)
        source = index.source(number)
        name = _name(index, source)
        if at:
            _, image = frame_at(index, source, as_seconds(at))
            name += f" at {at} s"
        else:
            ((_, image),) = frames_of(index, source, [STILL])
        return embed_picture(index, name, image, box, int(index.camera_of_source[number]))


def _box(view: Json) -> tuple[float, ...] | None:
    return tuple(map(float, view["box"])) if view.get("box") else None


def _name(index: Index, source: Source) -> str:
    parts = index.camera_name_of(source), index.name_in_camera(source)
    return printable("/".join(filter(None, parts)))


def _stills(index: Index) -> dict[int, list[Source]]:
    by_camera = defaultdict(list)
    for source in index.catalogue.sources.values():
        if source.complete and not source.is_video:
            by_camera[int(index.camera_of_source[source.id])].append(source)
    return dict(sorted(by_camera.items()))


def _card(person: Person) -> Json:
    counts = {"sightings": len(person.sightings), "covers": longest_sightings(person, _COVERS)}
    return vars(dataclasses.replace(person, sightings=[])) | counts


def _picture(image: np.ndarray, size: tuple[int, int] = _PICTURE_SIZE) -> Json:
    """With the size to which boxes refer."""
    return {"picture": data_address(shrunk(image, *size)), "height": len(image), "width": image.shape[1]}


def _strip(index: Index, name: str, count: int) -> bytes:
    """Crops along a sighting, side by side in tiles of one size."""
    sighting = index.sightings.with_id(name)
    check_at_hand(index, index.source_of_sighting(sighting))
    along = detections_along(index, sighting, count)
    tiles = pictures(index, along, lambda detection, image: _tile(image, np.array(detection.box)))
    if not tiles:
        raise InputError(f"The frames of {name} cannot be read.")
    return encode(np.hstack([tiles[detection] for detection in along if detection in tiles]), quality=85)


def _tile(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The box at its full height, widened or narrowed about its middle to the tile's shape."""
    width = min((box[3] - box[1]) * _TILE[1] / _TILE[0], image.shape[1])
    left = np.clip((box[0] + box[2] - width) / 2, 0, image.shape[1] - width)
    return resize_crop(cut_out(image, np.array([left, box[1], left + width, box[3]])), _TILE)

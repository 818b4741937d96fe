"""What the page asks of an index, as JSON values and pictures. The work is that of the commands' own functions."""

import contextlib
import dataclasses
import functools
import io
import secrets
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.errors import InputError
from input_pipeline.media.drawing import shrunk
from input_pipeline.media.images import cut_out, encode, read_image, resize_crop
from input_pipeline.media.times import as_seconds
from input_pipeline.media.video import FRAMES_PER_SECOND
from input_pipeline.text import printable
from psjax.inference.coverage import omissions
from psjax.inference.detecting import people_in
from psjax.inference.footage import check_at_hand, frames_of, pictures, rows_along, video_of
from psjax.inference.index_catalogue import Source
from psjax.inference.index_store import STILL, PathLike
from psjax.inference.opened_index import Index
from psjax.inference.pages import data_address, page_bytes
from psjax.inference.people import Person, numbered_people, telling_sightings
from psjax.inference.places import described, name_in_camera, timelines
from psjax.inference.queries import Look, embedded, is_surely_a_crop
from psjax.inference.report import SEARCH_TITLE, search_parts
from psjax.inference.searching import Hits, search, verdict
from psjax.inference.sightings import rows_of

Json = dict[str, Any]

_PEOPLE_AT_ONCE, _COVERS, _CLIP_FRAMES, _MOST_CROPS, _MOST_HITS = 24, 4, 30, 8, 500
_PICTURE_SIZE, _CLIP_SIZE, _TILE = (1080, 1920), (540, 960), (192, 80)
_KEPT_PHOTOS, _KEPT_LOOKS, _KEPT_STRIPS = 16, 32, 4096
_REOPENING_SHARE = 0.05  # of the time, while another process keeps adding to the index


class Answers:
    def __init__(self, folder: PathLike) -> None:
        self._lock, self._photos = threading.Lock(), dict[str, tuple[str, bytes]]()
        self._look = functools.lru_cache(_KEPT_LOOKS)(self._read_look)
        self._strip = functools.lru_cache(_KEPT_STRIPS)(_strip)
        self._stills = functools.cache(_stills)
        self._open(Path(folder).expanduser())

    @property
    def index(self) -> Index:
        """Opened again if it has changed, so that added footage appears and forgotten footage does not."""
        with self._lock:
            if time.monotonic() > self._due and _stamp(self._index.folder) != self._stamp:
                earlier = self._index
                self._open(earlier.folder)
                self._index.keep_model_of(earlier)
            return self._index

    def _open(self, folder: Path) -> None:
        start, stamp, index = time.monotonic(), _stamp(folder), Index(folder)
        _ = index.bars
        self._index, self._stamp, self._due = index, stamp, start + (time.monotonic() - start) / _REOPENING_SHARE
        for cache in (self._look, self._strip, self._stills):
            cache.cache_clear()

    def warm_up(self) -> None:
        """Loads and compiles what a photo needs."""
        with contextlib.suppress(InputError):  # it is shown when a photo needs the model
            embedded(self.index, "", np.zeros((128, 64, 3), np.uint8), None)

    def overview(self) -> Json:
        index = self.index
        reels = [
            {"path": f"videos/{video.id}", "name": _name(index, video), "length": index.store.length(video)}
            for video in sorted(index.store.videos(), key=lambda video: index.camera_of_source[video.id])
        ]
        reels += [
            {"path": f"stills/{camera}", "name": printable(index.camera_names[camera]), "stills": len(own)}
            for camera, own in self._stills(index).items()
        ]
        counts = {"detections": int(index.sightings.counts.sum()), "sightings": len(index.sightings)}
        names = {"name": printable(index.folder.resolve().name), "cameras": index.camera_names}
        return names | counts | {"reels": reels, "omissions": list(map(printable, omissions(index.store)))}

    def people(self, skip: int) -> Json:
        index = self.index
        cards = list(map(_card, numbered_people(index, min(skip, len(index.sightings)) + 1, _PEOPLE_AT_ONCE)))
        return {"total": int(index.person_of_sighting.max(initial=0)), "people": cards}

    def person(self, number: int) -> Json:
        index = self.index
        if not 1 <= number <= index.person_of_sighting.max(initial=0):
            raise InputError(f"The index has no person {number}.")
        (person,) = numbered_people(index, number, 1)
        lanes = timelines(index, np.flatnonzero(index.person_of_sighting == number).tolist())
        return _card(person) | {"all": person.sightings, "timelines": lanes}

    def moment(self, number: int, at: str) -> Json:
        """The indexed frame near a time with its people, or else the frame at that time."""
        index, seconds = self.index, as_seconds(at)
        source = index.store.source(number)
        own = rows_of(source, index.sightings.rows)
        all_times = index.sightings.rows["seconds"][own]
        times = np.unique(all_times).astype(float)
        step = max(np.diff(times).min() if source.stride and len(times) > 1 else 0, 1 / FRAMES_PER_SECOND)
        if len(times) and np.abs(times - seconds).min() <= 0.6 * step:
            seconds = times[np.abs(times - seconds).argmin()]
            own = own[all_times == seconds]
            ((_, image),) = frames_of(index, source, index.sightings.rows["frame"][own[:1]].tolist())
        else:
            (seconds, image), own = video_of(index, source).at(seconds), own[:0]
        around = {"before": times[times < seconds][-1:].tolist(), "after": times[times > seconds][:1].tolist()}
        view = {"source": number, "at": round(seconds, 3)}
        return _picture(image) | around | {"view": view, "name": _name(index, source), "people": described(index, own)}

    def still(self, camera: int, place: int) -> Json:
        index = self.index
        if place >= len(own := self._stills(index).get(camera, [])):
            raise InputError("The index has no such still. Reload the page.")
        source = own[place]
        ((_, image),) = frames_of(index, source, [STILL])
        people = described(index, rows_of(source, index.sightings.rows))
        around = {"before": [place - 1] * (place > 0), "after": [place + 1] * (place + 1 < len(own))}
        return (
            _picture(image) | around | {"view": {"source": source.id}, "name": _name(index, source), "people": people}
        )

    def clip(self, name: str, skip: int) -> Json:
        """Some frames of a sighting, in order."""
        index = self.index
        sighting = index.sightings.with_id(name)
        source = index.source(int(index.sightings.sources[sighting]))
        check_at_hand(index, source)
        rows = index.sightings.members(sighting)[skip : skip + _CLIP_FRAMES]
        shots = pictures(index, rows.tolist(), lambda _, image: _picture(image, _CLIP_SIZE))
        frames = [
            shots[row] | {"box": seen.box, "seconds": seen.seconds}
            for row, seen in zip(rows.tolist(), described(index, rows), strict=True)
            if row in shots
        ]
        if not frames:
            raise InputError(f"{source.path}: these frames cannot be read. Index it again.")
        where = {"name": _name(index, source), "video": source.id if source.next_frame else None}
        return where | {"frames": frames, "total": int(index.sightings.counts[sighting])}

    def crops(self, name: str, count: int) -> bytes:
        return self._strip(self.index, name, min(max(count, 1), _MOST_CROPS))

    def photo(self, name: str, content: bytes) -> Json:
        """Keeps the latest few in memory, and says who is in this one."""
        try:
            image = read_image(io.BytesIO(content))
        except InputError as error:
            cause = "is too large" if "limit" in str(error) else "is not an image that can be read"
            raise InputError(f"{name} {cause}. Choose a JPEG or PNG of up to 64 megapixels.") from error
        index, key, is_crop = self.index, secrets.token_hex(8), is_surely_a_crop(image)
        with self._lock:
            self._photos = dict([*self._photos.items(), (key, (name, content))][-_KEPT_PHOTOS:])
        people = people_in(index.model, image) if index.model.finds_people and not is_crop else []
        return _picture(image) | {"view": {"photo": key}, "name": name, "people": people, "is_crop": is_crop}

    def search(self, asked: Any) -> Json:
        hits = self._hits(index := self.index, asked)
        chosen = [*hits.query.like, *(index.sightings.with_id(hit.id) for hit in hits)]
        return {
            "hits": hits,
            "verdict": verdict(hits),
            "timelines": timelines(index, chosen, hits.query.cameras, labelled=True),
        }

    def report(self, asked: Any) -> bytes:
        index = self.index
        return page_bytes(SEARCH_TITLE, search_parts(index, self._hits(index, asked)))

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
        return search(index, views=[self._look(index, *view) for view in views], **options)

    def _read_look(self, index: Index, photo: str, number: int, at: str, box: tuple[float, ...] | None) -> Look:
        if photo:
            if photo not in self._photos:
                raise InputError("A photo of this query is no longer held. Remove it from the query, and add it again.")
            name, content = self._photos[photo]
            return embedded(index, name, read_image(io.BytesIO(content)), box)
        source = index.store.source(number)
        image = video_of(index, source).at(as_seconds(at))[1] if at else next(frames_of(index, source, [STILL]))[1]
        name = _name(index, source) + f" at {at} s" * bool(at)
        return embedded(index, name, image, box, int(index.camera_of_source[number]))


def _stamp(folder: Path) -> bytes:
    """SQLite counts a file's changes in its header."""
    with contextlib.suppress(OSError), (folder / "catalogue.sqlite").open("rb") as file:
        return file.read(100)
    return b""


def _box(view: Json) -> tuple[float, ...] | None:
    return tuple(map(float, view["box"])) if view.get("box") else None


def _name(index: Index, source: Source) -> str:
    camera = index.camera_names[index.camera_of_source[source.id]]
    return printable("/".join(filter(None, (camera, name_in_camera(index, source)))))


def _stills(index: Index) -> dict[int, list[Source]]:
    by_camera = defaultdict(list)
    for source in index.store.sources():
        if source.complete and not source.next_frame:
            by_camera[int(index.camera_of_source[source.id])].append(source)
    return dict(sorted(by_camera.items()))


def _card(person: Person) -> Json:
    counts = {"sightings": len(person.sightings), "covers": telling_sightings(person, _COVERS)}
    return vars(dataclasses.replace(person, sightings=[])) | counts


def _picture(image: np.ndarray, size: tuple[int, int] = _PICTURE_SIZE) -> Json:
    """With the size to which boxes refer."""
    return {"picture": data_address(shrunk(image, *size)), "height": len(image), "width": image.shape[1]}


def _strip(index: Index, name: str, count: int) -> bytes:
    """Crops along a sighting, side by side in tiles of one size."""
    sighting = index.sightings.with_id(name)
    check_at_hand(index, index.source(int(index.sightings.sources[sighting])))
    rows = rows_along(index, sighting, count)
    tiles = pictures(index, rows, lambda row, image: _tile(image, index.sightings.rows["box"][row]))
    if not tiles:
        raise InputError(f"The frames of {name} cannot be read.")
    return encode(np.hstack([tiles[row] for row in rows if row in tiles]), quality=85)


def _tile(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The box at its full height, widened or narrowed about its middle to the tile's shape."""
    width = min((box[3] - box[1]) * _TILE[1] / _TILE[0], image.shape[1])
    left = np.clip((box[0] + box[2] - width) / 2, 0, image.shape[1] - width)
    return resize_crop(cut_out(image, np.array([left, box[1], left + width, box[3]])), _TILE)

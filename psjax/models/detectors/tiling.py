"""Finding people with passes over a frame and, where it pays, over tiles of it; and merging what they find.

People are rows [N, 5] of x1, y1, x2, y2 and the score, best first. A region is an integer box.
"""

import itertools
from collections.abc import Callable

import numpy as np

from input_pipeline.common.boxes import are_parts, area, clip_boxes, iou, nested, shared_area
from psjax.models.detectors.settings import DetectorSettings, Size

# An image and a canvas -> its people, and the share of the slots that hold an object of any class.
Pass = Callable[[np.ndarray, Size], tuple[np.ndarray, float]]

_TILE_PLACES = 5  # along each axis, for a tile over small people
_SMALL_REPLACED, _SMALL_TAKEN = 1.5, 2  # in `small_height`s. Between them, both views' boxes compete.


def scale_to_fill(size: Size, canvas: Size) -> float:
    return min(canvas[0] / size[0], canvas[1] / size[1])


def canvas_for(size: Size, settings: DetectorSettings) -> Size:
    """The smallest of the canvases that shrink a frame of this size least."""
    canvases = [*settings.canvases, *((width, height) for height, width in settings.canvases)]
    return min(canvases, key=lambda canvas: (-min(scale_to_fill(size, canvas), 1), canvas[0] * canvas[1]))


def find_people(image: np.ndarray, one_pass: Pass, settings: DetectorSettings) -> np.ndarray:
    """The people of a frame. Its tiles are enlarged to its own canvas, so that it needs one compiled shape."""
    canvas = canvas_for((image.shape[0], image.shape[1]), settings)

    def people_of(pixels: np.ndarray, levels: int) -> np.ndarray:
        size = pixels.shape[0], pixels.shape[1]
        found, filled = one_pass(pixels, canvas)
        found[:, :4], has_area = clip_boxes(found[:, :4], *size)
        people = distinct(found[has_area & (found[:, 4] >= settings.floor)], settings)
        scale = scale_to_fill(size, canvas)
        tile = np.minimum(np.ceil(np.array(canvas) * settings.tile_share / scale), size).astype(int)
        if not levels or tile.min() < settings.min_tile_side:
            return people
        seen = people[people[:, 4] >= settings.evidence]
        small_height = settings.small_height / scale
        small = seen[_heights(seen) < small_height]
        crowded = len(seen) >= settings.crowd or (len(seen) > 0 and filled >= settings.full_share)
        if crowded or scale < settings.coarse_scale:
            regions = tile_regions(size, tile, 2)
        elif scale < settings.fine_scale and len(small) >= settings.small_share * len(seen):
            regions = covering(small, size, tile, settings)
        else:
            return people
        tiles = []
        for region in regions:
            left, top, right, bottom = region
            tiles.append((region, people_of(pixels[top:bottom, left:right], levels - 1)))
        return merged(people, tiles, size, np.inf if crowded else small_height, settings)

    return people_of(image, settings.tile_levels)


def distinct(people: np.ndarray, settings: DetectorSettings) -> np.ndarray:
    """Rows in any order -> one for each person: greedy NMS, and then no parts."""
    people = people[np.argsort(-people[:, 4], kind="stable")]
    kept = np.ones(len(people), bool)
    for index, box in enumerate(people[:, :4]):
        if kept[index]:
            kept[index + 1 :] &= iou(box, people[index + 1 :, :4]) <= settings.same_person_iou
    people = people[kept]
    shape = settings.part_share, settings.part_height, settings.part_width
    people = people[~are_parts(people[:, :4], people[:, 4], settings.confident, *shape)]

    boxes = people[:, :4]
    is_within_better = np.triu(shared_area(boxes[:, None], boxes) > settings.within_share * area(boxes), 1).any(0)
    is_upright = _heights(people) >= settings.behind_aspect * (boxes[:, 2] - boxes[:, 0])
    return people[~is_within_better | (is_upright & (people[:, 4] >= settings.behind_score))]


def tile_regions(size: Size, tile: np.ndarray, places: int) -> np.ndarray:
    """[T, 4]: a tile of this height and width at evenly spaced places along each axis, from edge to edge."""
    tops, lefts = (np.unique(np.linspace(0, room, places).astype(int)) for room in size - tile)
    return np.array([(x, y, x + tile[1], y + tile[0]) for y, x in itertools.product(tops, lefts)])


def shown_whole(people: np.ndarray, region: np.ndarray, size: Size, settings: DetectorSettings) -> np.ndarray:
    """[N]: whether a box is inside a region and clear of its edges. The edges of the image cut nobody."""
    margin = settings.cut_margin * (region[2:] - region[:2])
    clear_of_start = (people[:, :2] > region[:2] + margin) | (region[:2] == 0)
    clear_of_end = (people[:, 2:4] < region[2:] - margin) | (region[2:] == size[::-1])
    return (clear_of_start & clear_of_end).all(1)


def covering(people: np.ndarray, size: Size, tile: np.ndarray, settings: DetectorSettings) -> np.ndarray:
    """Few regions that show these people whole, chosen greedily. Of equal ones, that most centred on them wins."""
    regions = tile_regions(size, tile, _TILE_PLACES)
    shows = np.array([shown_whole(people, region, size, settings) for region in regions])
    # [T, N]: twice the L1 distance between a region's centre and a person's.
    distances = np.abs((regions[:, :2] + regions[:, 2:])[:, None] - people[:, :2] - people[:, 2:4]).sum(-1)
    chosen = []
    while shows.any():
        best = np.lexsort(((distances * shows).sum(1), -shows.sum(1)))[0]
        chosen.append(best)
        shows = shows & ~shows[best]
    return regions[chosen]


def merged(
    people: np.ndarray,
    tiles: list[tuple[np.ndarray, np.ndarray]],
    size: Size,
    small_height: float,
    settings: DetectorSettings,
) -> np.ndarray:
    """Joins an image's people with those of its tiles, each a region and its people in the tile's own pixels.

    A tile is trusted for the small people that it shows whole, and the image for all others. So a part that a tile
    sees of a large person never takes their place, whatever it scores.
    """
    closer = [people[:0]]
    for region, found in tiles:
        found = found + np.array([*region[:2], *region[:2], 0], np.float32)
        closer.append(found[shown_whole(found, region, size, settings)])
        is_small = _heights(people) < _SMALL_REPLACED * small_height
        people = people[~(is_small & shown_whole(people, region, size, settings))]
    found = np.concatenate(closer)
    wholes = people[people[:, 4] >= settings.confident, None, :4]
    is_part = (nested(wholes, found[:, :4], settings.part_share) & (area(wholes) > area(found))).any(0)
    is_taken = ~is_part & (_heights(found) < _SMALL_TAKEN * small_height)
    return distinct(np.concatenate([people, found[is_taken]]), settings)


def _heights(people: np.ndarray) -> np.ndarray:
    return people[:, 3] - people[:, 1]

"""Every constant that changes what the people detector finds."""

import dataclasses

from input_pipeline.common.errors import InputError

Size = tuple[int, int]  # height and width


@dataclasses.dataclass(frozen=True)
class DetectorSettings:
    """`DetectorSettings(**values)` takes back what `dataclasses.asdict` and JSON made of one.

    A pass's scale is its pixels per pixel of the frame.

    Attributes:
        canvases: the shapes that are compiled, each also upright. A frame is scaled to fill the smallest that holds
            it, or else the one that shrinks it least.
        person_class: the index of "person" among the network's classes.
        floor: no lower score is kept, whatever threshold is asked for.
        same_person_iou: of two boxes that overlap by more, the better stays.
        confident: from this score, a box has parts: worse boxes within or around it, which are dropped.
        part_share: of the smaller box, that must lie in the other.
        part_height, part_width: a part is shorter and wider than these shares of the whole.
        within_share: any other box with so much of its area in a better one is a head, a chest, or a person behind.
        behind_score, behind_aspect: a person behind has at least this score, and this height over width.
        evidence: from this score, a box counts towards tiling.
        crowd: a pass with this many people is tiled all over. DETR misses people long before its slots run out.
        full_share: so is one that sees someone and has objects, of any class, in this share of its slots.
        coarse_scale: so is one below this scale, which may show no trace of small people.
        small_height: in pixels of a pass, under which a person is small.
        small_share: a pass in which this share of the people are small is tiled where they are.
        fine_scale: from this scale, small people bring no tiles.
        tile_share: a tile's side, as a share of the canvas that it is cut from. Above a half, tiles overlap.
        tile_levels: 0 is no tiles, and 2 lets tiles have tiles.
        min_tile_side: in pixels of the frame. Small frames are never tiled.
        cut_margin: a box within this share of a tile's side from its edge may be cut by it.
    """

    canvases: tuple[Size, ...] = (
        (352, 448),
        (448, 768),
        (416, 1344),
        (576, 1024),
        (768, 1024),
        (768, 1344),
    )
    person_class: int = 1
    floor: float = 0.1
    same_person_iou: float = 0.6
    confident: float = 0.9
    part_share: float = 0.9
    part_height: float = 0.8
    part_width: float = 0.6
    within_share: float = 0.85
    behind_score: float = 0.8
    behind_aspect: float = 2.5
    evidence: float = 0.5
    crowd: int = 30
    full_share: float = 0.85
    coarse_scale: float = 0.4
    small_height: float = 48
    small_share: float = 0.6
    fine_scale: float = 1.1
    tile_share: float = 0.6
    tile_levels: int = 2
    min_tile_side: int = 200
    cut_margin: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "canvases", tuple(map(tuple, self.canvases)))
        if not self.canvases or any(len(canvas) != 2 or min(canvas) < 1 for canvas in self.canvases):
            raise InputError(f"The detector's canvases are {self.canvases}. Give one or more of (height, width).")
        if not 0.5 < self.tile_share < 1:
            raise InputError(f"The detector's tile_share is {self.tile_share}. Give a value above 0.5 and below 1.")

"""Exact greedy non-maximum suppression, a tile of boxes at a time."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from psjax.ops.boxes import pairwise_iou

# Boxes in a tile, and passes in a turn. A GPU waits for the host after each turn, so it takes few and large ones.
_ON_CPU, _ON_ACCELERATOR = (256, 1), (2048, 8)

_Progress = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


@functools.partial(jax.jit, static_argnames="max_output")
def nms(boxes: jax.Array, scores: jax.Array, iou_threshold: float, max_output: int) -> tuple[jax.Array, jax.Array]:
    """Keeps each box that overlaps no better kept box by more than `iou_threshold`.

    Args:
        boxes: [N, 4].
        scores: [N]. A score of -inf marks padding. Of equal scores, the lower index comes first.
        iou_threshold: the largest IoU that two kept boxes may have.
        max_output: the search stops once this many are kept.

    Returns:
        indices [max_output], best first, and valid [max_output]. Indices are 0 where not valid.
    """
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise ValueError(f"nms needs boxes [N, 4] and scores [N], got {boxes.shape} and {scores.shape}")
    on_cpu, on_accelerator = (
        functools.partial(_by_tiles, max_output=max_output, tile=tile, passes=passes)
        for tile, passes in (_ON_CPU, _ON_ACCELERATOR)
    )
    return lax.platform_dependent(boxes, scores, iou_threshold, cpu=on_cpu, default=on_accelerator)


def _by_tiles(
    boxes: jax.Array, scores: jax.Array, iou_threshold: float, max_output: int, tile: int, passes: int
) -> tuple[jax.Array, jax.Array]:
    tile = min(tile, max(len(scores), 1))
    padding = -len(scores) % tile if len(scores) else tile
    scores = jnp.pad(scores.astype(jnp.float32), (0, padding), constant_values=-jnp.inf)
    scores, order = lax.top_k(jnp.where(jnp.isnan(scores), -jnp.inf, scores), len(scores))
    boxes = jnp.pad(boxes.astype(jnp.float32), ((0, padding), (0, 0)))[order]
    candidates = (scores > -jnp.inf).sum()

    def unfinished(progress: _Progress) -> jax.Array:
        start, count, _, _ = progress
        return (start < candidates) & (count < max_output)

    def add_tile(progress: _Progress) -> _Progress:
        start, count, kept_boxes, kept_indices = progress
        tile_boxes = lax.dynamic_slice_in_dim(boxes, start, tile)
        # Unused rows of kept_boxes are empty boxes, which suppress nothing.
        suppressed = pairwise_iou(kept_boxes[:max_output], tile_boxes).max(0) > iou_threshold
        keep = _greedy(tile_boxes, ~suppressed & (start + jnp.arange(tile) < candidates), iou_threshold, passes)
        kept_first = jnp.argsort(~keep, stable=True)
        new_boxes = jnp.where(keep[:, None], tile_boxes, 0)[kept_first]
        return (
            start + tile,
            count + keep.sum(),
            lax.dynamic_update_slice_in_dim(kept_boxes, new_boxes, count, 0),
            lax.dynamic_update_slice_in_dim(kept_indices, order[start + kept_first], count, 0),
        )

    room = max_output + tile
    nothing_kept = (jnp.int32(0), jnp.int32(0), jnp.zeros((room, 4)), jnp.zeros(room, jnp.int32))
    _, count, _, indices = lax.while_loop(unfinished, add_tile, nothing_kept)
    valid = jnp.arange(max_output) < count
    return jnp.where(valid, indices[:max_output], 0), valid


def _greedy(boxes: jax.Array, alive: jax.Array, iou_threshold: float, passes: int) -> jax.Array:
    """Greedy NMS of sorted boxes, as the fixed point of "keep what no kept, earlier box suppresses".

    Each pass settles one more link of every suppression chain, and chains are short. A turn has several `passes`.
    """
    suppresses = jnp.triu(pairwise_iou(boxes, boxes) > iou_threshold, 1).astype(jnp.float32)

    def refine(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        keep = state[0]
        for _ in range(passes):
            before, keep = keep, alive & (keep.astype(jnp.float32) @ suppresses == 0)
        return keep, (keep != before).any()

    return lax.while_loop(lambda state: state[1], refine, (alive, jnp.bool_(True)))[0]

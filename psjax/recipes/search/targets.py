"""Faster R-CNN's matching, sampling and RPN loss. Axes: G box slots, A anchors, P proposals, R RoIs.

Random priorities are drawn so that padding, of the image or of the boxes, changes no choice.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from input_pipeline.batches.pipeline import Batch
from psjax.networks.search.network import Rois
from psjax.networks.search.rpn import AnchorPredictions
from psjax.ops import boxes as box_ops
from psjax.ops import masked_mean
from psjax.ops.sampling import balanced_sample
from psjax.runtime.barrier import barrier
from psjax.runtime.placement import per_image

_ANCHOR_POSITIVE_IOU, _ANCHOR_NEGATIVE_IOU = 0.7, 0.3
_PERSON_IOU = 0.5
_SLOTS_AT_ONCE = 16


class _Matches(NamedTuple):
    """What each anchor [A] overlaps best among the box slots so far."""

    with_people: jax.Array  # IoU
    with_anything: jax.Array  # the same, with ignored regions too
    slot: jax.Array  # of that person
    is_someones_best: jax.Array


def smooth_l1(errors: jax.Array, beta: float) -> jax.Array:
    """Summed over the last axis. With a beta of 0 it is plain L1."""
    return optax.huber_loss(errors, delta=beta).sum(-1) / beta if beta else jnp.abs(errors).sum(-1)


def match_anchors(
    anchors: jax.Array, usable: jax.Array, boxes: jax.Array, valid: jax.Array, ignored: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """For one image: which anchors [A] are positive, which negative, and each one's best true box."""

    def add_slots(seen: _Matches, chunk: tuple[jax.Array, ...]) -> tuple[_Matches, None]:
        slots, boxes, valid, ignored = chunk
        overlap = barrier(box_ops.pairwise_iou(boxes, anchors) * usable)
        with_people = jnp.where(valid[:, None], overlap, 0)
        best = with_people.max(0)
        return _Matches(
            jnp.maximum(seen.with_people, best),
            jnp.maximum(seen.with_anything, jnp.where((valid | ignored)[:, None], overlap, 0).max(0)),
            jnp.where(best > seen.with_people, slots[with_people.argmax(0)], seen.slot),
            seen.is_someones_best | ((with_people == with_people.max(1, keepdims=True)) & (with_people > 0)).any(0),
        ), None

    def chunked(x: jax.Array) -> jax.Array:
        padded = jnp.pad(x, [(0, -len(x) % _SLOTS_AT_ONCE)] + [(0, 0)] * (x.ndim - 1))
        return padded.reshape(-1, _SLOTS_AT_ONCE, *x.shape[1:])

    # A few slots at a time, so that a crowd takes no more memory than they do.
    nothing = _Matches(*(jnp.zeros(len(anchors), dtype) for dtype in (float, float, int, bool)))
    seen, _ = jax.lax.scan(add_slots, nothing, tuple(map(chunked, (jnp.arange(len(boxes)), boxes, valid, ignored))))
    positive = (seen.with_people >= _ANCHOR_POSITIVE_IOU) | seen.is_someones_best
    return positive, usable & ~positive & (seen.with_anything < _ANCHOR_NEGATIVE_IOU), seen.slot


def rpn_losses(
    predictions: AnchorPredictions, batch: Batch, key: jax.Array, count: int, beta: float = 1 / 9
) -> dict[str, jax.Array]:
    """Binary cross-entropy and smooth L1, each averaged over all sampled anchors: `count` in an image."""
    anchors = predictions.anchors.reshape(-1, 4)
    images, rows = predictions.logits.shape[:2]

    def targets(
        key: jax.Array, usable: jax.Array, boxes: jax.Array, valid: jax.Array, ignored: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        positive, negative, matched = match_anchors(anchors, usable.ravel(), boxes, valid, ignored)
        priority = jax.vmap(lambda k: jax.random.uniform(k, usable.shape[1:]))(jax.random.split(key, rows))
        positive, negative = balanced_sample(priority.ravel(), positive, negative, count, count // 2)
        return positive, negative, box_ops.encode(boxes[matched], anchors)

    positive, negative, offsets = per_image(
        targets, jax.random.split(key, images), predictions.valid, batch["boxes"], batch["valid"], batch["ignored"]
    )
    entropy = optax.sigmoid_binary_cross_entropy(predictions.logits.reshape(positive.shape), positive)
    errors = jnp.where(positive[..., None], predictions.offsets.reshape(offsets.shape) - offsets, 0)
    return {
        "rpn_class": masked_mean(entropy, positive | negative),
        "rpn_box": masked_mean(smooth_l1(errors, beta), positive | negative),
    }


def sample_rois(
    proposals: jax.Array,
    proposed: jax.Array,
    batch: Batch,
    key: jax.Array,
    count: int,
    person_fraction: float,
    background_iou: float,
    stricter: float = 0.0,
) -> Rois:
    """Samples `count` an image from the proposals [N, P, 4] that are `proposed` and from the true boxes.

    `stricter` is added to the IoU that a person needs, and to that which a background may have.
    """

    def of_image(
        key: jax.Array,
        proposals: jax.Array,
        proposed: jax.Array,
        boxes: jax.Array,
        valid: jax.Array,
        ignored: jax.Array,
    ) -> Rois:
        spare = max(count - len(proposals), 0)
        candidates = jnp.pad(jnp.concatenate([proposals, boxes]), ((0, spare), (0, 0)))
        usable = jnp.pad(jnp.concatenate([proposed, valid]), (0, spare))
        overlap = box_ops.pairwise_iou(boxes, candidates)
        with_people = overlap * valid[:, None]
        person = usable & (with_people.max(0) >= _PERSON_IOU + stricter)
        background = usable & ((overlap * (valid | ignored)[:, None]).max(0) < background_iou + stricter)
        priority = jax.random.uniform(key, person.shape)
        most_people = max(int(count * person_fraction), 1)
        person, background = balanced_sample(priority, person, background, count, most_people)
        chosen = jax.lax.top_k((person | background).astype(jnp.float32), count)[1]
        return Rois(candidates[chosen], person[chosen], background[chosen], with_people.argmax(0)[chosen])

    keys = jax.random.split(key, len(proposals))
    return per_image(of_image, keys, proposals, proposed, batch["boxes"], batch["valid"], batch["ignored"])

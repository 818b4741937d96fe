"""The tf.data pipeline: NumPy plans each step, and tf.data decodes, augments and batches ahead of training."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.batches.stored import EncodedImage
from input_pipeline.common.parallel import usual_workers

Batch = dict[str, Any]

_MOST_AT_ONCE = 16  # batches in the making


class Plan(NamedTuple):
    """One step's batch of N, with every random choice made."""

    images: Sequence[EncodedImage]
    settings: np.ndarray  # [N, S] float32, how to transform each image
    labels: Batch  # arrays [N, ...]


def batches(
    plan: Callable[[int], Plan], transform: Callable[[Any, Any], Any], steps: range, share: tuple[int, int] = (0, 1)
) -> Iterator[Batch]:
    """Yields each step's labels with its `images`.

    Args:
        plan: step -> the global batch.
        transform: (encoded images [N], their settings) -> uint8 images, on tensors.
        steps: consecutive steps.
        share: (i, n) reads only the i-th of n equal parts of each batch, for one process of several.
    """
    from input_pipeline.batches.tensorflow_cpu import tf

    waiting: dict[int, Batch] = {}

    def read(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        images, settings, labels = plan(int(step))
        waiting[int(step)] = {name: _part(values, share) for name, values in labels.items()}
        return np.array([image.encoded() for image in _part(images, share)], object), _part(settings, share)

    def records(step: Any) -> tuple[Any, Any]:
        encoded, settings = tf.numpy_function(read, [step], [tf.string, tf.float32])
        return tf.ensure_shape(encoded, [None]), tf.ensure_shape(settings, [None, None])

    # Left to tune itself, tf.data often decodes one batch at a time. Its rewriting only delays each start.
    untraced, options = tf.autograph.experimental.do_not_convert, tf.data.Options()
    options.autotune.enabled = options.experimental_optimization.apply_default_optimizations = False
    dataset = tf.data.Dataset.range(steps.start, steps.stop).map(untraced(records))
    dataset = dataset.map(
        untraced(transform), num_parallel_calls=min(usual_workers() + 1, _MOST_AT_ONCE), deterministic=True
    )
    dataset = dataset.prefetch(1).with_options(options)
    for step, images in zip(steps, dataset.as_numpy_iterator(), strict=True):
        yield {"images": images} | waiting.pop(step)


def _part(values: Any, share: tuple[int, int]) -> Any:
    size = len(values) // share[1]
    return values[share[0] * size : (share[0] + 1) * size]

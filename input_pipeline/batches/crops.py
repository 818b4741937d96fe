"""Identity-balanced training batches of crops.

A batch holds images [N * V, H, W, 3] uint8 and labels [N * V]: N crops, one domain after the other, each in V
consecutive views, one per student network.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from input_pipeline.batches import pipeline
from input_pipeline.batches.prepared import PreparedCrops
from input_pipeline.batches.sampling import IdentitySampler, ProxySampler, Seed

# MMT writes ImageNet's mean into the standardised image; in pixel values that is this colour.
_ERASED = (152, 142, 127)
_ERASE_TRIES = 100


@dataclasses.dataclass(frozen=True)
class CropAugmentation:
    """The fields of a config's `images` section."""

    height: int
    width: int
    flip: float = 0.0
    pad: int = 0
    erase: float = 0.0
    colour: float = 0.0


@dataclasses.dataclass(frozen=True)
class CropBatches:
    """Batches of `people` x `shots` crops from each domain. Labels are each domain's own identities.

    Attributes:
        views: V. Each view is augmented independently.
        same_crops: whether the views show the same crops, or each draws its own.
        proxy_power: if not 0, the first domain's identities are proxies, each of one camera, and are drawn by their
            size to this power. The batch then has `cameras` too.
    """

    domains: Sequence[PreparedCrops]
    people: int
    shots: int
    augmentation: CropAugmentation
    seed: Seed
    views: int = 1
    same_crops: bool = True
    proxy_power: float = 0

    @functools.cached_property
    def _samplers(self) -> list[list[Callable[[int], np.ndarray]]]:
        draws = [0] * self.views if self.same_crops else range(self.views)
        return [[self._sampler(domain, draw) for draw in draws] for domain in range(len(self.domains))]

    def _sampler(self, domain: int, draw: int) -> Callable[[int], np.ndarray]:
        crops, seed = self.domains[domain], (*self.seed, 0, domain, draw)
        if self.proxy_power and domain == 0:
            return ProxySampler(crops.identities, self.proxy_power, self.people, self.shots, seed)
        return IdentitySampler(crops.identities, crops.cameras, self.people, self.shots, seed)

    def __call__(self, steps: range, share: tuple[int, int] = (0, 1)) -> Iterator[pipeline.Batch]:
        return pipeline.batches(self.plan, self._transform, steps, share)

    def plan(self, step: int) -> pipeline.Plan:
        images, labels, cameras = [], [], []
        for crops, samplers in zip(self.domains, self._samplers, strict=True):
            chosen = np.stack([sampler(step) for sampler in samplers], 1).ravel()
            images += [crops.images[i] for i in chosen]
            labels.append(crops.identities[chosen])
            cameras.append(crops.cameras[chosen])
        settings = self._settings(len(images), np.random.default_rng((*self.seed, 1, step)))
        arrays = {"labels": labels} | ({"cameras": cameras} if self.proxy_power else {})
        return pipeline.Plan(images, settings, {name: np.concatenate(a).astype(np.int32) for name, a in arrays.items()})

    def _settings(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, 10]: flip; the crop's top and left; the erased top, left, height and width; three gains."""
        options = self.augmentation
        size = np.array([options.height, options.width])
        area = rng.uniform(0.02, 0.4, (count, _ERASE_TRIES, 1)) * size.prod()
        aspect = rng.uniform(0.3, 1 / 0.3, (count, _ERASE_TRIES, 1))
        tries = np.sqrt(area * aspect ** np.array([1, -1])).round().astype(int)
        fits = (tries < size).all(-1)
        erases = fits.any(1) & (rng.random(count) < options.erase)
        erased = tries[np.arange(count), fits.argmax(1)] * erases[:, None]
        flip, corner = (rng.random((count, 1)) < options.flip, rng.integers(2 * options.pad + 1, size=(count, 2)))
        gains = np.exp(options.colour * (rng.uniform(-1, 1, (count, 1)) + rng.uniform(-1, 1, (count, 3)) / 4))
        return np.hstack([flip, corner, rng.integers(size - erased + 1), erased, gains]).astype(np.float32)

    def _transform(self, encoded: Any, settings: Any) -> Any:
        from input_pipeline.batches.tensorflow_cpu import tf

        return tf.map_fn(lambda crop: self._augmented(*crop), (encoded, settings), fn_output_signature=tf.uint8)

    def _augmented(self, encoded: Any, settings: Any) -> Any:
        from input_pipeline.batches.tensorflow_cpu import tf

        height, width, pad = self.augmentation.height, self.augmentation.width, self.augmentation.pad
        flip, top, left, erase_top, erase_left, erase_height, erase_width = tf.unstack(
            tf.cast(settings[:7], tf.int32), 7
        )
        # This op decodes PNG too. The accurate DCT is the one that inference uses.
        image = tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE")
        resized = tf.image.resize(image, (height, width), "bicubic", antialias=True)
        upright = tf.saturate_cast(resized * settings[7:] + 0.5, tf.uint8)
        image = tf.cond(flip > 0, lambda: tf.reverse(upright, [1]), lambda: upright)
        image = tf.slice(tf.pad(image, [[pad, pad], [pad, pad], [0, 0]]), [top, left, 0], [height, width, 3])
        rows, columns = tf.range(height)[:, None, None] - erase_top, tf.range(width)[:, None] - erase_left
        erased = ((rows >= 0) & (rows < erase_height)) & ((columns >= 0) & (columns < erase_width))
        return tf.where(erased, tf.constant(_ERASED, tf.uint8), image)

"""Array operations with static shapes: arrays in, arrays out."""

from psjax.ops.convolutions.depthwise import depthwise_conv2d
from psjax.ops.convolutions.forms import conv2d
from psjax.ops.mmd import mmd2
from psjax.ops.pooling import global_max_pool, max_pool
from psjax.ops.reductions import masked_mean, unit_vectors
from psjax.ops.roi_alignment import roi_align
from psjax.ops.suppression import nms

__all__ = [
    "conv2d",
    "depthwise_conv2d",
    "global_max_pool",
    "masked_mean",
    "max_pool",
    "mmd2",
    "nms",
    "roi_align",
    "unit_vectors",
]

"""The shapes of a network's variables, with no arithmetic done."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from psjax.networks.conversion import Variables
from psjax.networks.detr import Detr
from psjax.networks.norms import Layout
from psjax.runtime import compiling


def initialised(network: Any, key: jax.Array) -> Variables:
    """No variable's shape depends on the image's."""
    images, sizes = np.zeros((1, 64, 64, 3), np.uint8), jnp.full((1, 2), 64)
    return network.init(key, images, sizes if isinstance(network, Detr) else Layout(extents=sizes))


def variable_shapes(network: Any) -> Variables:
    return compiling.result_shapes(_zeros, network, None)


def _zeros(network: Any, _: None) -> Variables:
    shapes = jax.eval_shape(lambda: initialised(network, jax.random.key(0)))
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

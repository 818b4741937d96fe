"""Windows that slide along one axis of an array: taking them out, and adding them back."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax


def taps(x: jax.Array, axis: int, size: int, stride: int) -> list[jax.Array]:
    """For each of a window's `size` cells, that cell of every window. x is already padded."""
    return [lax.slice_in_dim(x, i, x.shape[axis] - size + 1 + i, stride, axis) for i in range(size)]


def added_back(cells: Sequence[jax.Array], axis: int, stride: int, margin: int) -> jax.Array:
    """The transpose of `taps`: T windows give T * stride cells, without the `margin` that was padded before them.

    JAX's own transpose would spread each of the cells over a whole array of zeros.
    """
    phases: list[list[jax.Array]] = [[] for _ in range(stride)]
    for place, cell in enumerate(cells, -margin):
        shift, phase = divmod(place, stride)
        padding = [(shift, -shift, 0) if each == axis else (0, 0, 0) for each in range(cell.ndim)]
        phases[phase].append(lax.pad(cell, 0.0, padding) if shift else cell)
    sums = [functools.reduce(lax.add, own) if own else jnp.zeros_like(cells[0]) for own in phases]
    return lax.collapse(jnp.stack(sums, axis + 1), axis, axis + 2)

"""Telling the CPU's compiler where to stop fusing."""

from typing import TypeVar

import jax

Arrays = TypeVar("Arrays")


def barrier(x: Arrays) -> Arrays:
    """x, and likewise its gradient, computed once and kept in memory. An accelerator's compiler is left to choose.

    Left alone, XLA on a CPU computes a chain of elementwise steps again inside each of its readers, which for a
    ResNet layer is every block so far. It holds only with `compiling.compiler_options`.
    """
    return jax.lax.optimization_barrier(x) if jax.default_backend() == "cpu" else x

"""Telling the compiler where to stop fusing."""

import jax


def stored(x: jax.Array) -> jax.Array:
    """x, and likewise its gradient, computed once and kept in memory.

    Left alone, XLA on a CPU computes a chain of elementwise steps again inside each of its readers, which for a
    ResNet layer is every block so far. It holds on a CPU only with `devices.compiler_options`.
    """
    return jax.lax.optimization_barrier(x)

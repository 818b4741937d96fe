"""Compiling for this machine, and keeping programs between processes."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax
from jax import export

from input_pipeline.cache import cache_folder, read_entry, write_entry

_TRACED_PACKAGES = "ops", "networks", "models"


def compiler_options() -> dict[str, Any]:
    """For an outermost `jax.jit`. XLA on a CPU would drop the barriers of `ops.stored` and of remat too early."""
    on_cpu = {"xla_disable_hlo_passes": "cse_barrier_expander", "xla_cpu_prefer_vector_width": 512}
    return on_cpu if jax.default_backend() == "cpu" else {}


def use_compilation_cache() -> None:
    """Keeps compiled programs in psjax's cache, unless JAX already has a place for them."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    """`function` jitted for this machine. Its first two arguments, such as a network and a branch, are static."""

    @functools.wraps(function)
    def traced(network: Any, option: Any, *arrays: Any) -> Any:
        if not _keeps_traces():
            return function(network, option, *arrays)
        return _kept_trace(function, network, option, *arrays).call(*jax.tree.leaves(arrays))

    return jax.jit(traced, static_argnums=(0, 1), compiler_options=compiler_options())


def result_shapes(function: Callable[..., Any], network: Any, option: Any) -> Any:
    """`jax.eval_shape` for a function like those of `compiled`, which takes no arrays."""
    if not _keeps_traces():
        return jax.eval_shape(lambda: function(network, option))
    trace = _kept_trace(function, network, option)
    return jax.tree.unflatten(trace.out_tree, trace.out_avals)


def _keeps_traces() -> bool:
    """Only on request, which the commands make: a program of someone's own may have changed a network's code."""
    return os.environ.get("PSJAX_KEEP_TRACES") == "1" and jax.device_count() == 1


def _kept_trace(function: Callable[..., Any], network: Any, option: Any, *arrays: Any) -> export.Exported:
    """It takes the arrays' leaves. JAX's own cache spares only the compiling, and tracing takes seconds."""
    leaves, tree = jax.tree.flatten(arrays)
    types = [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in map(jax.typeof, leaves)]
    settings = jax.default_backend(), jax.config.jax_default_matmul_precision, jax.config.jax_enable_x64  # type: ignore[attr-defined]
    key = repr((_code_digest(), settings, function.__module__, function.__name__, network, option, tree, types))
    path = cache_folder() / "traced" / hashlib.sha256(key.encode()).hexdigest()
    if (content := read_entry(path)) is None:
        of_leaves = jax.jit(lambda *leaves: function(network, option, *jax.tree.unflatten(tree, leaves)))
        content = bytes(export.export(of_leaves)(*types).serialize())
        write_entry(path, content)
    return export.deserialize(bytearray(content))


@functools.cache
def _code_digest() -> str:
    digest = hashlib.sha256(f"{jax.__version__} {flax.__version__}".encode())
    for package in _TRACED_PACKAGES:
        for file in sorted(Path(__file__).parents[1].glob(f"{package}/**/*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()

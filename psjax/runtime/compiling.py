"""Compiling for this machine, and keeping programs between processes."""

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any

import flax
import jax
from jax import export

from input_pipeline.common.cache import program_folder, read_entry, write_entry
from psjax.runtime import source


def compiler_options() -> dict[str, Any]:
    """For an outermost `jax.jit`. XLA on a CPU would drop the barriers of `barrier` and of remat too early."""
    on_cpu = {"xla_disable_hlo_passes": "cse_barrier_expander", "xla_cpu_prefer_vector_width": 512}
    return on_cpu if jax.default_backend() == "cpu" else {}


def use_compilation_cache() -> None:
    """Keeps compiled programs in psjax's cache, unless JAX already has a place for them."""
    if jax.process_count() > 1 and jax.default_backend() != "cpu":
        # GPU processes share out the autotuning of a program, and only process 0 stores the result. With a cache on
        # each node it would skip the compiling next time, and the others would wait for its share.
        jax.config.update("jax_enable_compilation_cache", False)
    elif not jax.config.values["jax_compilation_cache_dir"] and (folder := program_folder("compiled")):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        # XLA would keep its autotuning there too, and stop the program when it could not write.
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")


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
    code = source.DIGEST_AT_IMPORT, jax.__version__, flax.__version__, function.__module__, function.__name__
    settings = jax.default_backend(), jax.config.jax_default_matmul_precision, jax.config.jax_enable_x64  # type: ignore[attr-defined]
    key = hashlib.sha256(repr((code, settings, network, option, tree, types)).encode()).hexdigest()
    folder = program_folder("traced")
    content = read_entry(folder / key) if folder else None
    if content is None:
        of_leaves = jax.jit(lambda *leaves: function(network, option, *jax.tree.unflatten(tree, leaves)))
        content = bytes(export.export(of_leaves)(*types).serialize())
        if folder and source.is_unchanged():
            write_entry(folder / key, content)
    return export.deserialize(bytearray(content))

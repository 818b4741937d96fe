"""Both papers' train steps, compiled for H100s and not run. launch/compile_for_h100.sh installs the compiler for it.

It exits with 1 if a step does not compile or fit, or if a table update needs too many kernels.
"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import Any
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"  # which makes the starting weights
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"  # compiling needs none of CUDA's libraries

import jax
import numpy as np
from jax.experimental import topologies

from benchmarks.support.measuring import working_bytes
from benchmarks.support.paper_cases import Case, reid_case, search_case
from psjax.ops.lookup_tables import update_table
from psjax.training.step import Stepper

_MEMORY = 80 * 2**30
# NVIDIA's figures for the H100 SXM, as XLA reads them.
_H100 = f"""
gpu_device_info {{
  cuda_compute_capability {{ major: 9 minor: 0 }}
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98
  device_memory_size: {_MEMORY}
  memory_bandwidth: 3352000000000
  l2_cache_size: 52428800
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  registers_per_core_limit: 65536
  registers_per_block_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
}}
platform_name: "CUDA"
dnn_version_info {{ major: 9 minor: 12 }}
device_description_str: "NVIDIA H100"
"""
_NO_AUTOTUNING: dict[str, Any] = {"xla_gpu_autotune_level": 0}  # which would need the card
_KERNEL = re.compile(r" (fusion|custom-call|sort|copy)\(")
_USUAL_PASSES, _MOST_KERNELS = 5, 72  # of a table update
_SMALL = {"backbone.depth": "10", "backbone.width": "16"}


def cards(count: int) -> Sequence[Any]:
    jax.devices()  # registers the plugins
    return topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology=f"1x1x{count}").devices


def shapes(tree: Any, sharding: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x), x.dtype, sharding=sharding), tree)


def compiled_step(case: Case, count: int) -> Any:
    """In the forms that psjax chooses when a GPU is the default device."""
    jax.clear_caches()  # of functions that were traced in a CPU's forms
    stepper_devices = cards(count)
    with mock.patch("jax.default_backend", return_value="gpu"):
        stepper = Stepper(case.stage, case.config, stepper_devices)
        state = shapes(stepper.fresh_state(case.learner), stepper.replicated)
        lowered = stepper.program.lower(state, shapes(case.batch, stepper.split), stepper.seed)
    return lowered.compile(_NO_AUTOTUNING)


def table_update_kernels() -> tuple[int, int]:
    """For 512 RoIs and JTA's identities: the kernels that run once, and those of each pass."""
    arrays = np.zeros((10_912, 256), "f"), np.zeros(512, "i"), np.zeros((512, 256), "f"), np.zeros(512, bool)
    inputs = shapes(arrays, jax.sharding.SingleDeviceSharding(cards(1)[0]))
    program = jax.jit(update_table, static_argnums=4, donate_argnums=0).lower(*inputs, 2 / 3)
    text = program.compile(_NO_AUTOTUNING).as_text() or ""
    computations = dict(re.findall(r"^(ENTRY|%\S+) [^\n]*\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))
    (loop,) = re.findall(r" while\(.*condition=(\S+), body=([^\s,]+)", text)
    once = len(_KERNEL.findall(computations["ENTRY"]))
    return once, sum(len(_KERNEL.findall(computations[name])) for name in loop)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, nargs="+", default=(1, 4), metavar="N")
    parser.add_argument("--small", action="store_true", help="with a narrow ResNet-10, which compiles sooner")
    parser.add_argument("--remat", action="store_true")
    options = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)  # JAX cannot read back a program for absent cards
    fields = {"dtype": "bfloat16", "remat": str(options.remat)} | (_SMALL if options.small else {})

    once, each_pass = table_update_kernels()
    print(f"jax {jax.__version__}. A table update: {once} kernels, and {each_pass} for each pass.")
    passed = once + _USUAL_PASSES * each_pass <= _MOST_KERNELS
    print("\n| Step | H100s | Memory on each, compiled and not run |\n|---|---|---|")
    for name, make_case in (("jta_dg", search_case), ("msuda_market, stage 2", reid_case)):
        case = make_case(fields)
        for count in options.cards:
            program = compiled_step(case, count)
            memory = working_bytes(program) + program.memory_analysis().argument_size_in_bytes
            print(f"| {name} | {count} | {memory / 1e9:.1f} GB |", flush=True)
            passed &= memory < _MEMORY
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())

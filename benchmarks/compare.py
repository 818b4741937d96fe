"""psjax beside PyTorch, on a CPU or a GPU: python -m benchmarks.compare GROUP

The group data needs no PyTorch. The others need the `compare` extra, and no TensorFlow or data.
"""

import argparse
import importlib
import os

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the two share the GPU
os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # PyTorch's profiler, which counts its memory, stays quiet

import jax

from benchmarks.support.measuring import hardware
from psjax.cli.process import restart_with_huge_pages
from psjax.runtime.precision import training_dtype

_GROUPS = ("ops", "search", "reid", "osnet", "adapt", "detr")


def compare(group: str, training: str, with_compile: bool) -> None:
    import torch

    from benchmarks.support.timed_row import HEADER, measure

    if jax.device_count() > 1:
        raise SystemExit("PyTorch's side uses one device. Give psjax the same one, as with CUDA_VISIBLE_DEVICES=0.")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    print(f"torch {torch.__version__}\n\n{HEADER}")
    dtype = training_dtype(training, suits_cpu_bfloat16=group in ("reid", "osnet", "adapt"))
    for row in importlib.import_module(f"benchmarks.rows.{group}").rows(dtype):
        print(measure(row, with_compile), flush=True)
    if memory := jax.local_devices()[0].memory_stats():
        print(f"psjax's peak on the device: {memory['peak_bytes_in_use'] / 1e9:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=[*_GROUPS, "data"])
    parser.add_argument("--compile", action="store_true", help="also try torch.compile on PyTorch's ResNets")
    parser.add_argument("--training", default="auto", choices=("auto", "float32", "bfloat16"), help="psjax's dtype")
    options = parser.parse_args()
    print(hardware())
    if options.group == "data":
        from benchmarks.rows import data

        for line in data.lines():
            print(line, flush=True)
    else:
        compare(options.group, options.training, options.compile)


if __name__ == "__main__":
    restart_with_huge_pages()  # as psjax's commands do; PyTorch gets them too
    main()

#!/usr/bin/env bash
# Compiles both papers' train steps for one H100 and for four, without a card, and prints their memory.
#     launch/compile_for_h100.sh [--cards N ...] [--small] [--remat]
# It needs Linux. XLA's GPU compiler, 0.7 GB, goes into a folder of .venv that nothing else reads.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || launch/setup.sh

version="$(.venv/bin/python -c 'import jaxlib.version; print(jaxlib.version.__version__)')"
compiler="$PWD/.venv/gpu-compiler-$version"
if [ ! -d "$compiler" ]; then
    rm -rf "$compiler.partial"
    .venv/bin/pip install --quiet --no-deps --target "$compiler.partial" \
        "jax-cuda13-plugin==$version" "jax-cuda13-pjrt==$version" nvidia-cuda-nvcc nvidia-nvvm
    mv "$compiler.partial" "$compiler"
fi
PYTHONPATH="$compiler" exec .venv/bin/python -m benchmarks.h100 "$@"

#!/usr/bin/env bash
# Checks and times psjax on one GPU, in the active environment: launch/gpu_evidence.sh [SECONDS]
# It needs PyTorch and torchvision, and no TensorFlow, PyAV, ml_collections or data.
# It stops after 480 seconds, and names what it left out.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export XLA_PYTHON_CLIENT_PREALLOCATE=false

# PyTorch's side of each comparison uses one card, so psjax gets the same one.
visible="${CUDA_VISIBLE_DEVICES-0}"
export CUDA_VISIBLE_DEVICES="${visible%%,*}"

if ! python3 -c 'import ml_collections' 2> /dev/null; then
    export PYTHONPATH="$PWD/benchmarks/stand_ins${PYTHONPATH:+:$PYTHONPATH}"
fi
if ! python3 -c 'import sys, jax; sys.exit(jax.default_backend() != "gpu")'; then
    echo "JAX finds no GPU, so nothing was checked. Check nvidia-smi, and run: launch/setup.sh cuda13 compare" >&2
    exit 2
fi

limit="${1:-480}" status=0
for part in agreement "compare ops" "compare search --compile" "compare reid --compile" "compare adapt --compile"; do
    echo "== $part, from second $SECONDS"
    left=$((limit - SECONDS))
    # shellcheck disable=SC2086
    ((left > 0)) && timeout "$left" python3 -m benchmarks.$part && continue
    echo "== $part failed or did not finish"
    status=1
done
exit "$status"

#!/usr/bin/env bash
# Checks and times psjax on a GPU, in the active environment: launch/gpu_evidence.sh [SECONDS]
# It needs PyTorch and torchvision, and no TensorFlow or data. It stops after 480 seconds, and names what it left out.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export XLA_PYTHON_CLIENT_PREALLOCATE=false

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

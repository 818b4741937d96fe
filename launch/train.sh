#!/usr/bin/env bash
# Trains on all of this machine's devices: launch/train.sh --config=configs/jta_dg.py [--config.FIELD=VALUE ...]
# Run launch/setup.sh cuda12 first. CUDA_VISIBLE_DEVICES chooses among the GPUs.
set -euo pipefail
# Huge pages, where Linux offers them, make a CPU's large buffers cheaper to allocate.
export GLIBC_TUNABLES="${GLIBC_TUNABLES:-glibc.malloc.hugetlb=1}"
exec "$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/python" -m psjax.main "$@"

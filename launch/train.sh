#!/usr/bin/env bash
# Trains on all of this machine's devices: launch/train.sh --config=configs/jta_dg.py [--config.FIELD=VALUE ...]
# Run launch/setup.sh cuda12 first. CUDA_VISIBLE_DEVICES chooses among the GPUs.
set -euo pipefail
exec "$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/python" -m psjax.main "$@"

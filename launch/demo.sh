#!/usr/bin/env bash
# Installs psjax into .venv and runs the demo. Arguments go to psjax.main.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
launch/setup.sh
exec .venv/bin/python -m psjax.main --config=configs/demo.py "$@"

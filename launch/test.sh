#!/usr/bin/env bash
# Installs psjax into .venv and runs the tests, two at a time. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
launch/setup.sh dev
PATH="$PWD/.venv/bin:$PATH" exec .venv/bin/python -m pytest --numprocesses=2 --dist=worksteal "$@"

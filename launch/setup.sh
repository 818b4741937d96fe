#!/usr/bin/env bash
# Makes .venv and installs psjax into it, with any extras named: launch/setup.sh [cuda12 or v100] [notebooks] [onnx] [dev]
# PYTHON chooses the interpreter. It does nothing when the install is up to date.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

python="${PYTHON:-python3}"
if [ ! -x .venv/bin/pip ]; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        { echo "psjax needs Python 3.11 or newer. Set PYTHON to one." >&2; exit 2; }
    "$python" -m venv .venv
fi

extras="$(IFS=,; echo "$*")"
stamp=".venv/installed-$extras"
if ! cat pyproject.toml constraints.txt | cmp -s - "$stamp"; then
    echo "Installing psjax into .venv" >&2
    .venv/bin/pip install --quiet --constraint constraints.txt --editable ".${extras:+[$extras]}"
    cat pyproject.toml constraints.txt > "$stamp"
fi

#!/usr/bin/env bash
# Makes .venv and installs psjax into it, with any extras named:
#     launch/setup.sh [cuda13, cuda12 or v100] [notebooks] [dask] [compare] [dev]
# It takes the newest supported Python that it finds, or the one that PYTHON names.
# It does nothing when the install is up to date.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Newest first: Python 3.11 gets an older JAX, which is slower.
installed_pythons() {
    for name in python3.13 python3.12 python3 python3.11; do
        echo "$name"
        # pyenv hides the versions that are not active.
        [ "$name" = python3 ] || pyenv whence --path "$name" 2> /dev/null || true
    done
}

supported_python() {
    while read -r candidate; do
        if "$candidate" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2> /dev/null; then
            echo "$candidate"
            return
        fi
    done <<< "${PYTHON:-$(installed_pythons)}"
    echo "psjax needs Python 3.11 or newer, with its venv module. Set PYTHON to one." >&2
    return 2
}

if [ ! -x .venv/bin/pip ]; then
    python="$(supported_python)"
    "$python" -m venv .venv
fi

# The wheels of cuDNN and NCCL for CUDA 12 and 13 hold files of the same names, and PyTorch brings those for 13.
wanted="$* $(ls -d .venv/lib/python*/site-packages/nvidia_cudnn_cu* 2> /dev/null || true)"
if [[ "$wanted" =~ cuda12|v100|volta|cudnn_cu12 && "$wanted" =~ cuda13|compare|cudnn_cu13 ]]; then
    echo "cuda12 and v100 cannot share .venv with cuda13 or compare: they overwrite each other's cuDNN and NCCL." >&2
    echo "Delete .venv, and use cuda13 with compare, or cuda12 without it." >&2
    exit 2
fi

extras="$(IFS=,; echo "${*/v100/volta}")"
stamp=".venv/installed-$extras"
if ! cat pyproject.toml constraints.txt | cmp -s - "$stamp"; then
    echo "Installing psjax into .venv" >&2
    .venv/bin/pip install --quiet --constraint constraints.txt --editable ".${extras:+[$extras]}"
    cat pyproject.toml constraints.txt > "$stamp"
fi

#!/usr/bin/env bash
# Trains a paper's table over three seeds and prints it: launch/table.sh jta_dg 4 [--seeds 0 1] [--config.FIELD=VALUE ...]
# The same command goes on after an interruption.
set -euo pipefail
usage="usage: launch/table.sh CONFIG TABLE [OPTION ...]"
exec "$(dirname "${BASH_SOURCE[0]}")/train.sh" --config="${1:?$usage}" --table="${2:?$usage}" "${@:3}"

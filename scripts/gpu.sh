#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: installs the cuda extra, then runs the tests and the benchmarks.
# Arguments go to the benchmarks. PYTHON and VENV choose the interpreter and the folder.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --editable ".[cuda,test]"

# Some tests start processes of their own, so none may claim most of the GPU's memory.
export XLA_PYTHON_CLIENT_PREALLOCATE=false
"$venv/bin/python" -c "
import sys, jax
sys.exit('JAX finds no GPU.' if jax.default_backend() == 'cpu' else 0)"

status=0
"$venv/bin/python" -m pytest -q || status=$?
"$venv/bin/python" -m benchmarks "$@" || status=$?
exit "$status"

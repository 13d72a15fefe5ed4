#!/usr/bin/env bash
# Sets up a virtual environment and runs the tests. Arguments go to pytest.
# PYTHON, VENV and EXTRA_PACKAGES choose the interpreter, the folder, and pins such as jax==0.10.2.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
# shellcheck disable=SC2086
"$venv/bin/python" -m pip install --quiet --editable ".[test,lint]" ${EXTRA_PACKAGES:-}
"$venv/bin/python" -m pytest -q -n auto --dist loadfile "$@"

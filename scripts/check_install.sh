#!/usr/bin/env bash
# Installs jaxenc outside the checkout, from a wheel and from a git URL, and runs its commands.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
cp "$checkout"/jaxenc/datasets/*.csv .
export JAX_COMPILATION_CACHE_DIR=$scratch/cache

for source in wheels/jaxenc-*.whl "git+file://$checkout"; do
    venv/bin/pip install --quiet "$source"
    venv/bin/jaxenc demo >/dev/null
    venv/bin/jaxenc anova cereal.csv "sales ~ design" -H "design[1] < design[4]" | grep "^H1"
    venv/bin/jaxenc table substance.csv "count ~ alcohol + cigarette + marijuana" \
        -H "OR(alcohol, marijuana) > OR(alcohol, cigarette)" | grep "^H1"
    venv/bin/jaxenc multilevel sleepstudy.csv "Reaction ~ Days + (Days | Subject)" \
        -H "Days > 8" | grep "^H1"
    venv/bin/pip uninstall --quiet --yes jaxenc
done

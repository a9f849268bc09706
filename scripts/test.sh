#!/usr/bin/env bash
# Installs what the tests need into .venv, and runs the Rust and the Python tests. It needs only Python and Rust.
# The tests that need another runtime or a browser skip without it; .ci/run provides them all.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv --system-site-packages .venv
source .venv/bin/activate
python -m pip install --quiet --upgrade "pip>=25.1" "maturin>=1.9,<2"
python -m pip install --quiet --group test
# The debug build checks for overflow, and shares its dependencies with `cargo test`.
maturin develop --quiet

cargo test --locked --workspace --exclude tensorplan-py
python -m pytest -n auto "$@"

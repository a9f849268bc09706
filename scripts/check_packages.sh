#!/usr/bin/env bash
# Checks that the crate packages and builds with each file format alone, and that the README's main command works when
# installed from a wheel, from the sdist and from a git URL, each in a new environment outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for features in "" onnx pt2 tflite torchscript; do
    cargo check --locked --quiet -p tensorplan --no-default-features --features "$features"
done
cargo package --locked --quiet --allow-dirty -p tensorplan

# Debug builds in one folder: what is under test is what the packages hold, and three optimised builds take minutes.
export CARGO_TARGET_DIR="$root/target" MATURIN_PEP517_ARGS="--profile dev"
maturin build --quiet --out "$work"
maturin sdist --out "$work"
cp examples/encoder.onnx "$work"
cd "$work"
for source in "$work"/*.whl "$work"/*.tar.gz "git+file://$root"; do
    python -m venv --clear environment
    environment/bin/pip install --quiet --no-cache-dir "$source"
    environment/bin/tensorplan shrink encoder.onnx --shape tokens=8,512 --output small.onnx --html report.html |
        grep "^  arena .* times lower"
done

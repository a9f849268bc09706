#!/usr/bin/env bash
# Checks the C header and interface, and that the loaders in Rust, C and Python print the same plan.
# It needs cargo, a C compiler, and a Python ($PYTHON, or else python3) that can import tensorplan.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
model=examples/tiny_transformer.pt2
crate=rust/tensorplan-c
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

cargo test --quiet --locked -p tensorplan-c --features header --test header
cargo build --quiet --locked -p tensorplan-c -p tensorplan --lib --example loader
built=$(cargo metadata --no-deps --format-version 1 |
  "$python" -c 'import json, sys; print(json.load(sys.stdin)["target_directory"])')/debug

strict=(-Wall -Wextra -Werror -pedantic "-I$crate/include")
shared=("-L$built" -ltensorplan "-Wl,-rpath,$built")
"${CC:-cc}" -std=c99 "${strict[@]}" examples/loader.c "$built/libtensorplan.a" -lm -lpthread -ldl -o "$out/static"
"${CC:-cc}" -std=c99 "${strict[@]}" examples/loader.c "${shared[@]}" -o "$out/shared"
"${CC:-cc}" -std=c99 "${strict[@]}" "$crate/tests/api.c" "${shared[@]}" -o "$out/api"
if command -v "${CXX:-c++}" >/dev/null; then
  "${CXX:-c++}" -std=c++11 "${strict[@]}" -x c++ "$crate/tests/api.c" "${shared[@]}" -o "$out/api++"
fi

checked=(env)
if command -v valgrind >/dev/null; then
  checked=(valgrind --quiet --error-exitcode=1 --leak-check=full --errors-for-leak-kinds=definite,indirect
    --show-leak-kinds=definite,indirect)
else
  echo "valgrind is not installed, so memory is not checked" >&2
fi

(cd tests/fixtures && "${checked[@]}" "$out/api" "$out")
"$python" "$crate/tests/nulls.py" "$crate/include/tensorplan.h" "$built/libtensorplan.$([ "$(uname)" = Darwin ] && echo dylib || echo so)"

# The manual's snippets of C, one after another. None of their calls may fail.
cat >"$out/manual.c" <<END
#include <stdio.h>
#include "tensorplan.h"
int main(void) {
  tp_model *model;
  tp_model_open("$PWD/$model", NULL, &model);
$(awk '/^```/ { inside = $0 == "```c"; next } inside' docs/embedding.md)
  fputs(tp_last_error(), stderr);
  return tp_last_error_kind() != TP_OK;
}
END
"${CC:-cc}" -std=c99 "${strict[@]}" "$out/manual.c" "${shared[@]}" -o "$out/manual"
(cd "$out" && ./manual)

"$built/examples/loader" "$model" >"$out/rust.txt"
"${checked[@]}" "$out/static" "$model" >"$out/c-static.txt"
"$out/shared" "$model" >"$out/c-shared.txt"
"$python" examples/loader.py "$model" >"$out/python.txt"
for loader in rust c-static c-shared python; do
  diff -u "$out/rust.txt" "$out/$loader.txt"
  printf '%-9s' "$loader"
  grep -E '^arena: [1-9][0-9]* bytes$' "$out/$loader.txt"
done

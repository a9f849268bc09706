#!/usr/bin/env bash
# Installs the smallest C library, checks its size, and builds a C++ program against it outside the tree: with CMake's
# find_package, shared and static, and with pkg-config. It needs cargo, cargo-c, cmake, pkg-config and a C++ compiler.
set -euo pipefail
cd "$(dirname "$0")/.."

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
prefix=$out/prefix

cargo cinstall --locked --release -p tensorplan-c --no-default-features --prefix "$prefix" --libdir lib
strip -o "$out/stripped.so" "$prefix/lib/libtensorplan.so"
bytes=$(wc -c <"$out/stripped.so")
echo "the stripped shared library takes $bytes bytes"
[ "$bytes" -lt 1000000 ] || { echo "that is not under 1 MB" >&2; exit 1; }

cp -r examples/scheduler "$out/source"
cd "$out"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
version=$(pkg-config --modversion tensorplan)
sed -i "s/(tensorplan 0.1 /(tensorplan $version EXACT /" source/CMakeLists.txt
cmake -S source -B build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build build >/dev/null
read -ra flags < <(pkg-config --cflags --libs tensorplan)
"${CXX:-c++}" -std=c++11 -Wall -Wextra -Werror source/scheduler.cpp "${flags[@]}" "-Wl,-rpath,$prefix/lib" -o by_pkg_config

for program in build/scheduler build/scheduler_static ./by_pkg_config; do
  printf '%-24s' "$program"
  "$program" | grep -x 'arena: 4224 bytes, lower bound 4224'
done

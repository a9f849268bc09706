#!/usr/bin/env bash
# Lints the hosted workflows, checks the crates with the oldest Rust that they declare, and type-checks them for Windows
# and macOS. It runs on x86-64 Linux and links nothing for the other systems. Its tools come from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/.."

cache="${TENSORPLAN_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tensorplan}"
linux=x86_64-unknown-linux-gnu

# install NAME PACKAGE...: without dependencies, which are a C toolchain that the machine already has.
install() {
    local prefix="$cache/$1"
    shift
    [ -d "$prefix/bin" ] ||
        micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge --no-deps "$@" >/dev/null
}

# check VERSION TARGET
check() {
    echo "Rust $1 for $2 (at ${SECONDS}s)"
    local tools="$cache/rust-$1/bin"
    RUSTC="$tools/rustc" "$tools/cargo" check --locked --quiet --workspace --target "$2" --target-dir "target/rust-$1"
}

install actionlint actionlint shellcheck
PATH="$cache/actionlint/bin:$PATH" actionlint

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
install "rust-$oldest" {rust,"rust-std-$linux"}="$oldest"
check "$oldest" "$linux"

recent=1.96
install "rust-$recent" {rust,rust-std-{"$linux",x86_64-pc-windows-msvc,aarch64-apple-darwin}}="$recent"
check "$recent" x86_64-pc-windows-msvc
check "$recent" aarch64-apple-darwin

#!/bin/bash
# Usage: fuzz/run.sh SECONDS [TARGET]...
# Builds the targets with plain stable cargo and runs each for that long; all of them if none is named. One runs on each
# core, or JOBS at a time. Logs and findings go to fuzz/artifacts/TARGET/. The exit status is 1 if there is a finding.
set -euo pipefail
cd "$(dirname "$0")"
seconds=${1:?usage: fuzz/run.sh SECONDS [TARGET]...}
shift
targets=${*:-$(basename -s .rs targets/*.rs)}

# Naming the target keeps the coverage flags away from build scripts, which do not link with libFuzzer.
host=$(rustc --print host-tuple)
flags="--cfg fuzzing -Cpasses=sancov-module"
for option in level=3 inline-8bit-counters pc-table trace-compares; do
    flags+=" -Cllvm-args=-sanitizer-coverage-$option"
done
RUSTFLAGS=$flags cargo build --release --target "$host" --target-dir target

fuzz() {
    local found=artifacts/$1 end=$((SECONDS + seconds))
    mkdir -p "$found" "corpus/$1"
    # A stack overflow, a timeout or too much memory ends the process, and the next one goes on from the corpus.
    while ((SECONDS < end)); do
        FINDINGS=$found "target/$host/release/$1" "corpus/$1" -artifact_prefix="$found/" -print_final_stats=1 \
            -max_total_time=$((end > SECONDS ? end - SECONDS : 1)) -len_control=0 -timeout="${TIMEOUT:-20}" \
            -rss_limit_mb=1500 -malloc_limit_mb=1000 || sleep 1
    done
}

for target in $targets; do
    while (($(jobs -pr | wc -l) >= ${JOBS:-$(getconf _NPROCESSORS_ONLN)})); do sleep 1; done
    mkdir -p "artifacts/$target"
    (time fuzz "$target") >>"artifacts/$target/log" 2>&1 &
done
wait
for target in $targets; do
    find "$PWD/artifacts/$target" -type f ! -name log ! -name '*.txt' ! -name 'slow-unit-*'
done | (! grep .)

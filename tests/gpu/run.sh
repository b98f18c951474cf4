#!/bin/sh
# Runs the GPU bundle: every program in passing/ must succeed, and those in failing/ must say why not.
cd "$(dirname "$0")" || exit 1
passed=0 failed=0 skipped=0
export CUDAGEN_EXECUTABLE="$PWD/cargo-cudagen"
# Where cuBLAS usually is, since the programs' own run path leads to the machine that built them.
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${CUDA_HOME:-/usr/local/cuda}/lib64"

for program in passing/* edited-objects/run.sh any-build/run.sh pytorch/run.sh; do
    echo "== $program"
    "$program"
    case $? in
        0) passed=$((passed + 1)) ;;
        77) skipped=$((skipped + 1)) ;;
        *) failed=$((failed + 1)) ;;
    esac
done

echo "== cmake-native"
if ! command -v cmake >/dev/null || ! ./cargo-cudagen arch native; then
    echo "SKIPPED: this machine has no CMake or no toolkit"
    skipped=$((skipped + 1))
elif build=$(mktemp -d) && ./cargo-cudagen cmake module "$build/module" &&
    cmake -S cmake-native -B "$build" -DCudagen_DIR="$build/module" -DCUDAGEN_EXECUTABLE="$PWD/cargo-cudagen" \
        -DCMAKE_CUDA_ARCHITECTURES=native && cmake --build "$build" && "$build/native" "$build/kernels.fatbin"; then
    passed=$((passed + 1))
else
    failed=$((failed + 1))
fi

# Each program here must fail, unless `inspect` and the driver say that this machine can run it: a Turing GPU runs the
# first, and a new enough driver the second.
can_run() {
    report=$(./cargo-cudagen inspect "$1" --gpu native --json 2>/dev/null) || return 1
    needed=$(echo "$report" | sed -n 's/.*"lowest_driver_cuda": *"\([0-9.]*\)".*/\1/p')
    supported=$(nvidia-smi | sed -n 's/.*CUDA Version: *\([0-9.]*\).*/\1/p')
    [ -n "$needed" ] && [ -n "$supported" ] && printf '%s\n' "$needed" "$supported" | sort -CV
}
expect_error() {
    echo "== $1"
    if can_run "$1"; then
        echo "SKIPPED: this machine's GPU and driver can run it"
        skipped=$((skipped + 1))
        return
    fi
    words=$("$1" 2>&1)
    status=$?
    echo "$words"
    case "$status $words" in
        "1 "*"$2"*"fix: "*) passed=$((passed + 1)) ;;
        *) echo "FAILED: it must end with status 1, and say '$2' and a fix"; failed=$((failed + 1)) ;;
    esac
}
expect_error failing/other-gpu "holds no code for"
expect_error failing/newer-ptx "the driver is too old"

# The status that the command must end with, a text that it must print, and its arguments.
expect_report() {
    wanted=$1 text=$2
    shift 2
    echo "== cargo-cudagen $*"
    words=$(./cargo-cudagen "$@" 2>&1)
    status=$?
    echo "$words" | head -n 24
    case "$status $words" in
        *"neither in a toolkit nor on PATH"*) echo "SKIPPED: this machine lacks the tool"; skipped=$((skipped + 1)) ;;
        "$wanted "*"$text"*) passed=$((passed + 1)) ;;
        *) echo "FAILED"; failed=$((failed + 1)) ;;
    esac
}
expect_report 0 "a kernel ran" doctor
expect_report 0 "GB/s" devices
expect_report 0 "machine code" inspect passing/transpose --gpu native
expect_report 0 "ERROR SUMMARY: 0 errors" sanitize --program passing/stencil
expect_report 0 "0 hazards" sanitize --tool racecheck --program passing/reduction
expect_report 1 "saxpy.cu:" sanitize --program failing/overrun
expect_report 0 "Achieved Occupancy" profile --with=--clock-control=none --kernel vector_add --program passing/vector-add

echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]

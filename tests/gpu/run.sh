#!/bin/sh
# Runs the GPU bundle: every program in passing/ must succeed, and those in failing/ must say why not.
cd "$(dirname "$0")" || exit 1
passed=0 failed=0 skipped=0

for program in passing/*; do
    echo "== $program"
    if "$program"; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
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

# A Turing GPU does run the first of these, and a new enough driver the second.
expect_error() {
    echo "== $1"
    words=$("$1" 2>&1)
    status=$?
    echo "$words"
    case "$status $words" in
        "0 "*) echo "SKIPPED: this machine can run it"; skipped=$((skipped + 1)) ;;
        "1 "*"$2"*"fix: "*) passed=$((passed + 1)) ;;
        *) failed=$((failed + 1)) ;;
    esac
}
expect_error failing/other-gpu "error 209"
expect_error failing/newer-ptx "error 222"

echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]

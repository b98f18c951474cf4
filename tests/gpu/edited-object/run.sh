#!/bin/sh
# Runs each variant of the edited object, with the driver loading images both lazily and at once.
cd "$(dirname "$0")" || exit 1
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${CUDA_HOME:-/usr/local/cuda}/lib64"
status=0

for variant in */; do
    narrowed=$(grep -l ": compile only" "$variant"build-[12].log | wc -l)
    echo "== $variant: $narrowed of 2 edits compiled only some kernels"
    # Device variables may keep a file whole. Without them, a whole build would leave nothing to check.
    case "$narrowed $variant" in
        2* | *variables/) ;;
        *) echo "FAILED: the edits were not compiled apart"; status=1 ;;
    esac
    for loading in LAZY EAGER; do
        CUDA_MODULE_LOADING=$loading "./$variant/edited-object" || { echo "FAILED with $loading loading"; status=1; }
    done
done
exit "$status"

#!/bin/sh
# Runs the example's Python module, which lies beside this file, against PyTorch.
if ! python3 -c 'import torch' 2>/dev/null; then
    echo "SKIPPED: this machine has no PyTorch"
    exit 77
fi
exec python3 "$(dirname "$0")/check.py"

#!/usr/bin/env bash
# Renews requirements.txt and requirements-dev.txt. A pin stays if it can, unless an argument for uv says otherwise:
# scripts/pins.sh --upgrade-package numpy
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

resolve() {
    .venv/bin/uv pip compile pyproject.toml --group editable --extra study --python .venv/bin/python \
        --universal --python-version 3.11.0 --no-header --no-annotate --quiet "$@"
}

# The build of torch decides which of these it needs, and one for the CPU needs none.
without_cuda() {
    grep -v -E '^(cuda-|nvidia-|triton==)' "$1"
}

# Later releases have no wheel for macOS 14.
echo "opencv-python-headless<5.1 ; sys_platform == 'darwin'" >"$scratch/limits.txt"
echo "rasterio<1.5.2 ; sys_platform == 'darwin'" >>"$scratch/limits.txt"

# Both sets are resolved as one, so that the tools never change a package that a study uses.
cat requirements.txt requirements-dev.txt >"$scratch/all.txt"
resolve --extra dev --constraints "$scratch/limits.txt" --output-file "$scratch/all.txt" "$@"
resolve --constraints "$scratch/all.txt" --output-file "$scratch/running.txt"

{
    echo "# What the library and a study need. scripts/pins.sh writes this file."
    without_cuda "$scratch/running.txt"
} >requirements.txt
{
    echo "# What the tests, the linters and the manual need beside requirements.txt. scripts/pins.sh writes this file."
    without_cuda "$scratch/all.txt" | grep -v -x -F -f requirements.txt
} >requirements-dev.txt

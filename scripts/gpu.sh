#!/usr/bin/env bash
# Run the benchmark and every case of the contract test on CUDA, also those that `make test` leaves to CI.
# It needs the library's dependencies and the tests', and no network.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH}
python=${PYTHON:-python3}

"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU")'
"$python" -m denseuq bench --training --repeats 5 --json
"$python" -m pytest tests/engine/test_contract.py "$@"

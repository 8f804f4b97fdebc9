"""Every job of one run of Snakemake reads params.yaml as it was when that run started."""

import hashlib
import os
from pathlib import Path

from denseuq.files import atomic
from denseuq.study.layout import PARAMS_FILE, STATE

# Local and SLURM jobs both inherit the environment.
VARIABLE = "DENSEUQ_PARAMS"


def take_snapshot(text: bytes) -> None:
    path = STATE / "settings" / hashlib.sha256(text).hexdigest()[:16] / PARAMS_FILE.name
    with atomic(path) as partial:
        partial.write_bytes(text)
    os.environ[VARIABLE] = str(path)


def params_file() -> Path:
    return Path(os.environ.get(VARIABLE, PARAMS_FILE))

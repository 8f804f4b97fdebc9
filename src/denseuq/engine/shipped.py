"""The trained models inside the package, which are runs like any other."""

import logging
from pathlib import Path

from denseuq.engine.description import DESCRIPTION
from denseuq.errors import InputError

log = logging.getLogger(__name__)
MODELS = Path(__file__).parents[1] / "models"


def shipped_names() -> list[str]:
    return sorted(file.parent.name for file in MODELS.glob(f"*/{DESCRIPTION}"))


def run_folder(run: Path) -> Path:
    """A run of the user's own keeps its name, even if one of ours has it too."""
    is_ours = str(run) in shipped_names()
    if (run / DESCRIPTION).is_file():
        if is_ours:
            log.warning("using your run in the folder %s, and not the model of that name that comes with denseuq", run)
        return run
    if is_ours:
        return MODELS / run
    raise InputError(
        f"{run}: not a run, since it has no {DESCRIPTION}; give the --out of denseuq train, "
        f"or a model that comes with denseuq: {', '.join(shipped_names())}"
    )

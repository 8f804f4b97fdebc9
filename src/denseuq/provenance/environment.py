"""The state of the checkout and of the installed packages."""

import platform
import re
import shutil
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from denseuq.provenance.record import GitState

PACKAGES = (
    *("denseuq", "torch", "transformers", "safetensors", "numpy", "scipy"),
    *("scikit-image", "pillow", "matplotlib", "snakemake"),
)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def git_state() -> GitState | None:
    """None outside Git. What the workflow itself writes does not make the tree dirty."""
    commit = _git("rev-parse", "--verify", "HEAD")
    if commit is None:
        return None
    changes = _git("status", "--porcelain", "--", ".", ":!results", ":!dvc.lock")
    return GitState(commit=commit, dirty=changes != "")


def _git(*arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", "--no-optional-locks", *arguments], capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else None


def cpu_name() -> str | None:
    """None where the system does not tell one model from another."""
    listing = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)", listing.read_text("utf-8"), re.MULTILINE) if listing.exists() else None
    return found[1] if found else None


@cache
def package_versions() -> dict[str, str]:
    found = {name: next(iter(distributions(name=name)), None) for name in PACKAGES}
    return {"python": platform.python_version()} | {name: d.version for name, d in found.items() if d}

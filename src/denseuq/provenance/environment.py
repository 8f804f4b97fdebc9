"""This module reads the state of the checkout, of the machine and of the installed packages."""

import json
import platform
import re
import shutil
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from denseuq.provenance.record import GitState

PACKAGES = (
    "denseuq",
    "torch",
    "transformers",
    "safetensors",
    "numpy",
    "scipy",
    "scikit-image",
    "pillow",
    "matplotlib",
    "snakemake",
)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def git_state() -> GitState | None:
    """Return the checkout's state, or None outside Git. What the workflow itself writes does not make it dirty."""
    commit = run_git("rev-parse", "--verify", "HEAD")
    if commit is None:
        return None
    changes = run_git("status", "--porcelain", "--", ".", ":!results", ":!dvc.lock")
    return GitState(commit=commit, dirty=changes != "")


def run_git(*arguments: str) -> str | None:
    """Return what this Git command prints, or None if it fails."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", "--no-optional-locks", *arguments], capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else None


def committed_json(commit: str, path: Path) -> dict[str, Any]:
    """Return a JSON file as a commit holds it, or nothing if the commit has no such file or it is damaged."""
    try:
        return dict(json.loads(run_git("show", f"{commit}:./{path.as_posix()}") or "{}"))
    except (TypeError, ValueError):
        return {}


def cpu_name() -> str | None:
    """Return the model of the CPU, or None where the system does not tell one model from another."""
    listing = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)", listing.read_text("utf-8"), re.MULTILINE) if listing.exists() else None
    return found[1] if found else None


@cache
def package_versions() -> dict[str, str]:
    """Return the versions of Python and of those PACKAGES that are installed."""
    found = {name: next(iter(distributions(name=name)), None) for name in PACKAGES}
    return {"python": platform.python_version()} | {name: d.version for name, d in found.items() if d}

"""`denseuq init` makes a runnable copy of the workflow."""

from pathlib import Path

from denseuq.config.loading import template_folder
from denseuq.errors import InputError
from denseuq.files import write_text

PATTERNS = ("Snakefile", "params.yaml", "workflow/*/*", "profiles/*/*.yaml")
VERSIONING = ("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore", ".gitignore", ".gitattributes")


def init(folder: Path) -> None:
    """Copy the workflow and its settings into a folder that holds none of them."""
    source = template_folder()
    names = [path.relative_to(source) for pattern in (*PATTERNS, *VERSIONING) for path in sorted(source.glob(pattern))]
    if taken := [str(name) for name in names if (folder / name).exists()]:
        raise InputError(f"{folder}: already holds {', '.join(taken[:3])}; give a new folder")
    for name in names:
        text = (source / name).read_text("utf-8")
        # There the code is an installed package, which DVC cannot watch.
        write_text(folder / name, text.replace("[src/denseuq]", "[Snakefile]").replace(", src/denseuq]", "]"))

"""Write the pages of docs/reference/, or with --check fail if one is out of date."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from denseuq.files import write_text

from . import claims, commands, datasets, formats, inputs, methods, python, scores, settings
from .docstrings import ROOT, MissingText

FOLDER = ROOT / "docs/reference"
# Each page has a title, a source and the blocks that follow them.
PAGES: dict[str, tuple[str, str, Callable[[], Iterator[str]]]] = {
    "commands": ("Commands", "the help texts in `src/denseuq/cli/`", commands.blocks),
    "python": ("Python", "the docstrings of what `denseuq` exports", python.blocks),
    "settings": ("Settings", "`src/denseuq/config/`", settings.blocks),
    "inputs": ("Input rules", "the docstrings of the modules that read files", inputs.blocks),
    "scores": ("Scores", "the docstrings in `src/denseuq/metrics/` and the report's glossary", scores.blocks),
    "claims": ("Claims", "`src/denseuq/report/claims/`, the experiments and `params.yaml`", claims.blocks),
    "datasets": ("Data sets", "`catalogue.yaml` and the docstrings in `src/denseuq/data/`", datasets.blocks),
    "formats": ("Stored formats", "the docstrings of the modules that write them", formats.blocks),
    "methods": ("Methods", "`params.yaml`, `src/denseuq/methods/` and the report's glossary", methods.blocks),
}


def page(name: str) -> str:
    """Return the whole Markdown of a page."""
    title, source, blocks = PAGES[name]
    notice = f"*`make reference` generates this page from {source}. Edit it there.*"
    return "\n\n".join([f"# {title}", notice, *blocks()]) + "\n"


def outdated(pages: dict[Path, str]) -> list[Path]:
    """Return the files that do not hold their text."""
    return [path for path, text in pages.items() if not path.exists() or path.read_text("utf-8") != text]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    only_checks = parser.parse_args().check
    try:
        pages = {FOLDER / f"{name}.md": page(name) for name in PAGES}
    except MissingText as error:
        sys.exit(f"error: {error}")
    changed = outdated(pages)
    if only_checks and changed:
        sys.exit(f"error: out of date: {', '.join(path.name for path in changed)}; run make reference")
    for path in changed:
        write_text(path, pages[path])


if __name__ == "__main__":
    main()

"""This module fills in the HTML templates of this package."""

from collections.abc import Callable, Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from denseuq.errors import InputError

MARK_LIES_WITHIN = 500  # bytes of a page's start


def filled(template: str, filters: Mapping[str, Callable[..., str]] | None = None, /, **values: object) -> str:
    """Return a template with these values, all of which stay text."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters or {})
    return environment.get_template(template).render(**values)


def require_replaceable(page: Path, mark: str, kind: str) -> None:
    """Raise unless a page can be written here, over nothing but an earlier one that has this mark."""
    is_taken = page.is_dir() or (page.exists() and mark.encode() not in page.read_bytes()[:MARK_LIES_WITHIN])
    if is_taken or page.parent.is_file():
        raise InputError(f"{page}: is in the way, and is no earlier {kind}; give another out")

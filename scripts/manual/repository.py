"""This MkDocs hook copies into the site each file outside docs/ to which a page links, such as a published table."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
COPIES = "repository"
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = list(files.documentation_pages())
    for page in pages:  # which grows, since a copied page may link to others
        for link in LINK.findall(page.content_string):
            source = _target(page, link)
            place = _place_of(source)
            if source.is_file() and place not in files.src_uris:
                copy = File.generated(config, place, abs_src_path=str(source), inclusion=InclusionLevel.NOT_IN_NAV)
                files.append(copy)
                if copy.is_documentation_page():
                    pages.append(copy)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = posixpath.dirname(page.file.src_uri)
    return LINK.sub(lambda link: posixpath.relpath(_place_of(_target(page.file, link[0])), here or "."), markdown)


def _target(page: File, link: str) -> Path:
    assert page.abs_src_path
    return (Path(page.abs_src_path).parent / link).resolve()


def _place_of(source: Path) -> str:
    inside = source.relative_to(ROOT.resolve())
    return (inside.relative_to("docs") if inside.is_relative_to("docs") else COPIES / inside).as_posix()

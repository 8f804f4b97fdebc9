"""A remote is a file that can be downloaded."""

import hashlib
import re
from pathlib import Path

from denseuq.config.section import Section

DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
WEB_PAGE = "it is a web page, such as a sign-in, quota or virus-scan notice"


def is_web_page(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is HTML or XML."""
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


class Remote(Section):
    file: str
    urls: list[str]  # of one and the same file, in the order in which they are tried
    bytes: int | None = None
    sha256: str | None = None
    md5: str | None = None  # where no SHA-256 is published

    @property
    def addresses(self) -> list[str]:
        """Return the URLs, with those on Google Drive written in full."""
        return [re.sub("^drive:", DRIVE, url) for url in self.urls]

    @property
    def has_hash(self) -> bool:
        return bool(self.sha256 or self.md5)

    def mismatch(self, path: Path) -> str | None:
        """Return why the file at `path` cannot be this one, or None if nothing speaks against it."""
        with path.open("rb") as file:
            start = file.read(512)
            if not start:
                return "it is empty"
            if is_web_page(start):
                return WEB_PAGE
            for name, algorithm, expected in ("SHA-256", "sha256", self.sha256), ("MD5", "md5", self.md5):
                file.seek(0)
                if expected and (found := hashlib.file_digest(file, algorithm).hexdigest()) != expected:
                    return f"its {name} is {found}, not {expected}"
        return None

"""A remote is a file that can be downloaded."""

import re

from denseuq.config.section import Section

DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="


class Remote(Section):
    file: str
    urls: list[str]
    bytes: int | None = None
    sha256: str | None = None
    # Other people's archives of the same images, to which the hash does not apply.
    repacks: tuple[str, ...] = ()

    @property
    def addresses(self) -> dict[str, str | None]:
        """Return each address with the hash that its file must have, in the order in which they are tried."""
        hashes = dict.fromkeys(self.urls, self.sha256) | dict.fromkeys(self.repacks)
        return {re.sub("^drive:", DRIVE, url): sha256 for url, sha256 in hashes.items()}

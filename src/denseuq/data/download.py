"""This module downloads one file. It resumes, retries, tries each address in turn, and checks the result."""

import hashlib
import logging
import shutil
import time
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlencode, urljoin

import requests
from filelock import FileLock
from tqdm import tqdm

from denseuq.data.remote import Remote
from denseuq.errors import InputError
from denseuq.files import sha256_of

log = logging.getLogger(__name__)

# Seconds before each further attempt. One that gets new bytes starts the count again.
PAUSES = (1, 4, 15)
TIMEOUT = 60
CHUNK = 2**16
LARGE = 10**8
TEMPORARY_ERRORS = (408, 429, 500, 502, 503, 504)
WEB_PAGE = "it is a web page, such as a sign-in, quota or virus-scan notice"


class Refused(Exception):
    """Asking this address again will not help."""


def gigabytes(count: int) -> str:
    return f"{count / 1e9:.2f} GB"


def require_space(folder: Path, needed: int, purpose: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise InputError(f"{folder}: {purpose} needs {gigabytes(needed)}, and {gigabytes(free)} are free; make room")


def check_file(path: Path, sha256: str | None) -> None:
    """Raise `Refused` if a file is empty, is a web page, or has another hash."""
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise Refused("it is empty")
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise Refused(WEB_PAGE)
    if sha256 and sha256_of(path) != sha256:
        raise Refused(f"its SHA-256 is {sha256_of(path)}, not {sha256}")


def download(remote: Remote, path: Path, by_hand: Path | None = None) -> str | None:
    """Download a file, and return the address that served it, or None if the file was already there.

    If every address fails, the message asks the user to put the file at `by_hand`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    # Several sets share an archive, and their jobs may run at once.
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return None
        for url, sha256 in remote.addresses.items():
            # One for each address, so that the bytes of two different files are never joined.
            partial = path.with_name(f".{path.name}.{hashlib.sha256(url.encode()).hexdigest()[:8]}.part")
            try:
                _fetch_with_retries(url, partial, remote)
                try:
                    check_file(partial, sha256)
                except Refused:
                    partial.unlink()
                    raise
            except (Refused, requests.RequestException) as error:
                failures.append(f"  {url}: {error}")
                continue
            if remote.sha256 and not sha256:
                log.warning("%s comes from a repack, which has no known hash: %s", remote.file, url)
            partial.replace(path)
            for abandoned in path.parent.glob(f".{path.name}.*.part"):
                abandoned.unlink()
            return url
    cure = f"Fetch {remote.file} by hand, put it at {by_hand or path}, and run the same command again."
    raise InputError("\n".join([f"{remote.file} could not be downloaded.", *failures, cure]))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch_with_retries(url: str, partial: Path, remote: Remote) -> None:
    failed = 0
    furthest = _size(partial)
    while True:
        try:
            return _fetch(url, partial, remote)
        except requests.RequestException as error:
            failed = 0 if _size(partial) > furthest else failed + 1
            furthest = max(furthest, _size(partial))
            if failed >= len(PAUSES):
                raise
            log.info("%s: trying again after: %s", remote.file, error)
            time.sleep(PAUSES[failed])


def _fetch(url: str, partial: Path, remote: Remote, *, confirmed: bool = False) -> None:
    """Append the rest of the file to `partial`. With `confirmed`, the address already comes from Drive's form."""
    done = _size(partial)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code == 416 and done:  # nothing lies beyond what we have
            if response.headers.get("Content-Range") != f"bytes */{done}":
                partial.unlink()
                _fetch(url, partial, remote, confirmed=confirmed)
            return
        if response.status_code in TEMPORARY_ERRORS:
            response.raise_for_status()
        if not response.ok:
            raise Refused(f"the server answered {response.status_code} {response.reason}")
        if "text/html" in response.headers.get("Content-Type", ""):
            page = next(response.iter_content(CHUNK), b"").decode(errors="replace")  # it may be an archive, misnamed
            if not confirmed and (address := confirmed_address(page, response.url)):
                _fetch(address, partial, remote, confirmed=True)
                return
            raise Refused(WEB_PAGE)  # before it can replace the part that we have
        done = done if response.status_code == 206 else 0
        left = int(response.headers.get("Content-Length", max((remote.bytes or 0) - done, 0)))
        if left > LARGE:
            log.warning("downloading %s of %s", gigabytes(left), remote.file)
        require_space(partial.parent, left, remote.file)
        bar = tqdm(desc=remote.file, total=done + left or None, initial=done, unit="B", unit_scale=True, disable=None)
        with bar, partial.open("ab" if done else "wb") as file:
            for chunk in response.iter_content(CHUNK):
                bar.update(file.write(chunk))


class _DriveForm(HTMLParser):
    """This reads the form with which Google Drive says that it could not scan a large file for viruses."""

    def __init__(self) -> None:
        super().__init__()
        self.action: str | None = None
        self.fields: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form" and given.get("id") == "download-form":
            self.action = given.get("action")
        elif tag == "input" and self.action and given.get("type") == "hidden" and "name" in given:
            self.fields[given["name"]] = given.get("value", "")


def confirmed_address(page: str, url: str) -> str | None:
    """Return the address to which a page's "Download anyway" leads, if it has one."""
    form = _DriveForm()
    form.feed(page)
    return form.action and f"{urljoin(url, form.action)}?{urlencode(form.fields)}"

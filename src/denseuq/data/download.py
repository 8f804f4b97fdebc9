"""This module downloads one file. It resumes, tries each address in turn, and checks the result."""

import hashlib
import logging
import shutil
from glob import escape
from html.parser import HTMLParser
from http import HTTPStatus
from itertools import chain
from pathlib import Path
from urllib.parse import urlencode, urljoin

import requests
from filelock import FileLock
from tqdm import tqdm

from denseuq.data.remote import WEB_PAGE, Remote, is_web_page
from denseuq.data.retries import Refused, Unavailable, check_status, retry
from denseuq.errors import InputError

log = logging.getLogger(__name__)

TIMEOUT = 60
CHUNK = 2**16
LARGE = 10**8


class DownloadError(InputError):
    """A file could not be had this time."""


class GoneError(DownloadError):
    """Every address of a file has refused it for good."""


def gigabytes(count: int) -> str:
    return f"{count / 1e9:.2f} GB"


def require_space(folder: Path, needed: int, purpose: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise InputError(f"{folder}: {purpose} needs {gigabytes(needed)}, and {gigabytes(free)} are free; make room")


def download(remote: Remote, path: Path, by_hand: Path | None = None) -> str | None:
    """Download a file, and return the address that served it, or None if the file was already there.

    If every address fails, the message asks the user to put the file at `by_hand`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    failures: dict[str, Exception] = {}
    # Several sets share an archive, and their jobs may run at once.
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists() and not remote.mismatch(path):
            return None
        # The address that gave the most comes first, so that no other starts from nothing while it still serves.
        for url in sorted(remote.addresses, key=lambda url: -_size(_partial_file(path, url))):
            try:
                _complete(url, _partial_file(path, url), remote)
            except (Refused, Unavailable) as error:
                failures[url] = error
                continue
            _partial_file(path, url).replace(path)
            for needless in path.parent.glob(f".{escape(path.name)}.*.part"):
                needless.unlink()
            return url
    lines = [f"{remote.file} could not be downloaded.", *(f"  {url}: {error}" for url, error in failures.items())]
    cure = manual_cure(remote, by_hand or path)
    if all(isinstance(error, Refused) for error in failures.values()):
        raise GoneError("\n".join([*lines, cure]))
    later = "This may pass, and a later run carries on from what has arrived. If you cannot wait:"
    raise DownloadError("\n".join([*lines, later, cure]))


def manual_cure(remote: Remote, place: Path) -> str:
    """Return the sentence that tells the user which file to fetch, and where to put it."""
    return f"Fetch {remote.file} by hand, put it at {place}, and run the same command again."


def bytes_left(remote: Remote, path: Path) -> int:
    """Return about how many bytes are still to come of a download to `path`."""
    arrived = max(_size(_partial_file(path, url)) for url in remote.addresses)
    return 0 if path.exists() else max((remote.bytes or 0) - arrived, 0)


def _partial_file(path: Path, url: str) -> Path:
    """Return where an address's bytes gather. Each has its own place, so that two files are never joined."""
    return path.with_name(f".{path.name}.{hashlib.sha256(url.encode()).hexdigest()[:8]}.part")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _complete(url: str, partial: Path, remote: Remote) -> None:
    """Make `partial` the whole file, or remove it if it turns out to be another one."""
    is_resumed = partial.exists()
    retry(lambda: _fetch(url, partial, remote), lambda: _size(partial), remote.file)
    if mismatch := remote.mismatch(partial):
        partial.unlink()
        if not is_resumed:
            raise Refused(mismatch)
        _complete(url, partial, remote)  # the fault may lie in what an earlier run left


def _fetch(url: str, partial: Path, remote: Remote, *, confirmed: bool = False) -> None:
    """Ask once for the rest of the file. With `confirmed`, the address already comes from Drive's form."""
    done = _size(partial)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and done:
            if response.headers.get("Content-Range") != f"bytes */{done}":  # we have more than the whole file
                partial.unlink()
                _fetch(url, partial, remote, confirmed=confirmed)
            return
        check_status(response)
        if "text/html" not in response.headers.get("Content-Type", ""):
            _save(response, partial, remote)
            return
        page = next(response.iter_content(CHUNK), b"").decode(errors="replace")  # it may be an archive, misnamed
        if confirmed or not (address := confirmed_address(page, response.url)):
            raise Unavailable(WEB_PAGE)
    _fetch(address, partial, remote, confirmed=True)


def _save(response: requests.Response, partial: Path, remote: Remote) -> None:
    """Write an answer to its place in `partial`, unless it is a notice that would spoil what has arrived."""
    done = _size(partial)
    start = done if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
    length = response.headers.get("Content-Length")
    chunks = response.iter_content(CHUNK)
    first = next(chunks, b"")
    if not start and is_web_page(first):
        raise Unavailable(WEB_PAGE)
    is_too_short = length and int(length) < CHUNK < max(done, remote.bytes or 0)
    if not start and (not first or is_too_short):
        raise Unavailable("the answer is too short to be the file")
    left = int(length or max((remote.bytes or 0) - start, 0))
    if left > LARGE:
        log.warning("downloading %s of %s", gigabytes(left), remote.file)
    require_space(partial.parent, start + left - done, remote.file)
    partial.touch()
    bar = tqdm(desc=remote.file, total=start + left or None, initial=start, unit="B", unit_scale=True, disable=None)
    # A server that cannot resume writes over the old bytes, so that they are still there if it breaks off.
    with bar, partial.open("r+b") as file:
        file.seek(start)
        for chunk in chain([first], chunks):
            bar.update(file.write(chunk))
        # Without a length, a broken connection looks like the end. Only a size beside a SHA-256 is exact.
        if not length and remote.sha256 and file.tell() < (remote.bytes or 0):
            raise requests.ConnectionError("the answer ended early")
        file.truncate()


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

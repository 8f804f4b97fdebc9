import base64
import hashlib
import io
import shutil
import socket
import tarfile
import time
import zipfile
from email.utils import formatdate
from types import SimpleNamespace

import numpy as np
import pytest
from loopback import Clock, serving
from miniatures import tarred, zipped

from denseuq import InputError
from denseuq.data import download as module
from denseuq.data import retries
from denseuq.data.archives import unpack
from denseuq.data.download import DownloadError, GoneError, bytes_left, download
from denseuq.data.remote import Remote

CONTENT = b"PK" + np.random.default_rng(0).bytes(2**20 - 2)
# Written with the package inflate64. Its last member is not compressed.
DEFLATE64 = (
    "UEsDBBQAAAAJALg9nl2DFtyMAwAAAAEAAAAIAAAAdW53YW50ZWSrAABQSwMEFAAAAAkAuD2eXUfrZscMAAAAgDgBAAUAAABhLnR4dEtMShy9/4ej"
    "gDgQAFBLAwQUAAAAAAC4PZ5d+e++cQEAAAABAAAABQAAAGIudHh0YlBLAQIUAxQAAAAJALg9nl2DFtyMAwAAAAEAAAAIAAAAAAAAAAAAAACAAQAA"
    "AAB1bndhbnRlZFBLAQIUAxQAAAAJALg9nl1H62bHDAAAAIA4AQAFAAAAAAAAAAAAAACAASkAAABhLnR4dFBLAQIUAxQAAAAAALg9nl35775xAQAA"
    "AAEAAAAFAAAAAAAAAAAAAACAAVgAAABiLnR4dFBLBQYAAAAAAwADAJwAAAB8AAAAAAA="
)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(retries, "time", clock := Clock())
    return clock


@pytest.fixture
def server(clock):
    with serving({"a.zip": CONTENT, "b.zip": CONTENT, "other.zip": CONTENT[:-1]}) as server:
        yield server


def remote(server, *names, sha256=SHA256, **more):
    return Remote(file="a.zip", urls=[f"{server.url}/{name}" for name in names], sha256=sha256, **more)


def left_in(folder):
    return [path.name for path in folder.iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut", "cut"], [0, 2**19, 3 * 2**18]),
        ([503, 429], [0, 0, 0]),
        (["cut", "no ranges"], [0, 0]),
        (["cut", "cut", "no ranges, cut"], [0, 2**19, 0, 3 * 2**18]),
        (["cut, no length"], [0, 2**19]),
        (["cut", "hang up", 500, 522, 408], [0, *[2**19] * 5]),
        (["cut", 503, "cut", 503, 503], [0, 2**19, 2**19, 3 * 2**18, 3 * 2**18, 3 * 2**18]),
    ],
)
def test_it_retries_and_resumes(server, tmp_path, faults, starts):
    server.faults["a.zip"] = faults
    download(remote(server, "a.zip", bytes=len(CONTENT)), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == CONTENT and left_in(tmp_path) == ["a.zip"]
    assert [start for _, start in server.requests] == starts


def test_google_drives_form_is_answered_also_when_resuming(server, tmp_path):
    server.faults |= {"drive": ["form", "form"], "a.zip": ["cut"]}
    download(remote(server, "drive"), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == CONTENT and server.requests[-1] == ("a.zip", 2**19)
    assert server.paths[-1] == "/a.zip?confirm=t&uuid=a%26b"


@pytest.mark.parametrize("status", [429, 503, 403])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, clock, tmp_path, status, as_date):
    when = formatdate(time.time() + 1800, usegmt=True) if as_date else "1800"
    server.faults["a.zip"] = ["cut", (status, b"", {"Retry-After": when})]
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert clock.pauses == [1, pytest.approx(1800, abs=30)] and server.requests[-1] == ("a.zip", 2**19)


@pytest.mark.parametrize("when", ["0", "-5", "soon", "", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_a_useless_retry_after_gives_the_usual_pauses(server, clock, tmp_path, when):
    server.faults["a.zip"] = [(429, b"", {"Retry-After": when})] * 3
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert clock.pauses == [1, 2, 4]


def test_a_day_is_too_long_to_wait(server, clock, tmp_path):
    server.faults["a.zip"] = [(429, b"", {"Retry-After": "86400"})]
    with pytest.raises(DownloadError, match=r"(?s)Retry-After: 86400.*may pass"):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert clock.pauses == []


def test_new_bytes_renew_the_patience(server, clock, tmp_path):
    server.faults["a.zip"] = ["cut", *[503] * 15] * 3
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert clock.monotonic() > 2 * retries.PATIENCE and (tmp_path / "a.zip").read_bytes() == CONTENT


def test_the_same_bytes_again_do_not_renew_the_patience(server, clock, tmp_path):
    server.faults["a.zip"] = ["no ranges, cut"] * 99
    with pytest.raises(DownloadError, match="may pass"):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert clock.monotonic() == pytest.approx(retries.PATIENCE, abs=retries.LONGEST_PAUSE)


def test_a_refused_connection_is_waited_for(clock, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(DownloadError, match="may pass"):
            download(Remote(file="a.zip", urls=[f"http://127.0.0.1:{closed.getsockname()[1]}"]), tmp_path / "a.zip")
    assert clock.monotonic() >= retries.PATIENCE


def test_a_silent_server_is_asked_again(server, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT", 0.2)
    server.faults["a.zip"] = ["cut", "silence"]
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert server.requests[:3] == [("a.zip", 0), ("a.zip", 2**19), ("a.zip", 2**19)]


def test_an_offline_machine_is_not_kept_waiting(server, clock, tmp_path, monkeypatch):
    def no_name(*_):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", no_name)
    with pytest.raises(DownloadError, match=r"(?s)offline.*may pass"):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert clock.pauses == []


@pytest.mark.parametrize(
    "refusals",
    [["page"], ["disguised page"], [(200, b'{"error": "busy"}')], [(200, b"")], [403], [404], [429] * 99],
    ids=lambda refusals: str(refusals[0]),
)
def test_a_later_run_resumes_after_any_refusal_and_a_failed_mirror(server, tmp_path, refusals):
    mirrored = remote(server, "other.zip", "a.zip", bytes=len(CONTENT))
    server.faults["a.zip"] = ["cut", *refusals]
    with pytest.raises(DownloadError):
        download(mirrored, tmp_path / "a.zip")
    assert bytes_left(mirrored, tmp_path / "a.zip") == 2**19
    server.faults.clear()
    server.requests.clear()
    download(mirrored, tmp_path / "a.zip")
    assert download(mirrored, tmp_path / "a.zip") is None
    assert server.requests == [("a.zip", 2**19)] and (tmp_path / "a.zip").read_bytes() == CONTENT


def test_a_short_notice_is_not_taken_for_a_wrong_file(server, tmp_path):
    server.faults["a.zip"] = [(200, b"Too many downloads")]
    with pytest.raises(DownloadError, match=r"(?s)too short.*may pass"):
        download(remote(server, "a.zip", bytes=len(CONTENT)), tmp_path / "a.zip")


def test_a_mirror_that_breaks_off_has_a_part_of_its_own(server, tmp_path):
    server.faults |= {"a.zip": ["cut", "cut", 403], "b.zip": ["cut", 404]}
    with pytest.raises(DownloadError, match="may pass"):
        download(remote(server, "a.zip", "b.zip"), tmp_path / "a.zip")
    assert sorted(path.stat().st_size for path in tmp_path.glob(".*.part")) == [2**19, 3 * 2**18]


def test_a_spoilt_part_or_cached_file_is_downloaded_again(server, tmp_path):
    server.faults["a.zip"] = ["cut", 403]
    with pytest.raises(DownloadError):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    next(tmp_path.glob(".*.part")).write_bytes(bytes(100))
    (tmp_path / "a.zip").write_bytes(b"spoilt")
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert server.requests[2:] == [("a.zip", 100), ("a.zip", 0)] and (tmp_path / "a.zip").read_bytes() == CONTENT


def test_an_md5_is_checked(server, tmp_path):
    md5 = hashlib.md5(CONTENT).hexdigest()
    with pytest.raises(GoneError, match=f"its MD5 is .*, not {md5}"):
        download(remote(server, "other.zip", sha256=None, md5=md5), tmp_path / "a.zip")
    assert download(remote(server, "a.zip", sha256=None, md5=md5), tmp_path / "a.zip") == f"{server.url}/a.zip"


@pytest.mark.parametrize("part", [CONTENT, CONTENT + b"more"], ids=["whole", "too long"])
def test_a_part_that_cannot_be_continued(server, tmp_path, part):
    server.faults["a.zip"] = ["cut", 403]
    with pytest.raises(InputError):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    next(tmp_path.glob(".*.part")).write_bytes(part)
    download(remote(server, "a.zip", sha256=None), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == CONTENT


def test_mirrors_are_tried_past_a_dead_link_and_a_wrong_hash(server, tmp_path):
    assert download(remote(server, "gone.zip", "other.zip", "b.zip"), tmp_path / "a.zip") == f"{server.url}/b.zip"
    assert [name for name, _ in server.requests] == ["gone.zip", "other.zip", "b.zip"]


@pytest.mark.parametrize(
    ("faults", "sha256", "cause"),
    [
        (["page"], None, "web page"),
        (["form"] * 9, None, "web page"),
        (["disguised page"], None, "web page"),
        ([], "0" * 64, SHA256),
        ([503] * 99, None, "503"),
    ],
)
def test_a_failure_keeps_nothing_and_says_what_to_do(server, tmp_path, faults, sha256, cause):
    server.faults["a.zip"] = faults
    with pytest.raises(InputError, match=rf"(?s){cause}.*Fetch a\.zip by hand, put it at .*by hand/a\.zip"):
        download(remote(server, "a.zip", sha256=sha256), tmp_path / "a.zip", tmp_path / "by hand/a.zip")
    assert left_in(tmp_path) == []


def test_a_large_file_is_announced_and_needs_room(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(module, "LARGE", 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=len(CONTENT) - 1))
    with pytest.raises(InputError, match=r"a\.zip needs .* are free"):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert "GB of a.zip" in caplog.text and left_in(tmp_path) == []


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("name", ["../out.png", "in/../../out.png", "{top}/out.png", "..\\out.png", "C:/out.png"])
def test_no_member_lands_outside(tmp_path, pack, name):
    (tmp_path / "archive").write_bytes(pack({name.format(top=tmp_path): b"x"}))
    with pytest.raises(InputError, match="outside the folder"):
        unpack(tmp_path / "archive", tmp_path / "inside", bool)
    assert [path.name for path in tmp_path.rglob("*")] == ["archive"]


def test_a_link_leads_nowhere(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link, file = tarfile.TarInfo("way"), tarfile.TarInfo("way/out.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(file, io.BytesIO())
    unpack(tmp_path / "a.tar", tmp_path / "inside", bool)
    assert not (tmp_path / "out.png").exists() and (tmp_path / "inside/way/out.png").exists()


def test_deflate64_is_read(tmp_path):
    (tmp_path / "a.zip").write_bytes(base64.b64decode(DEFLATE64))
    unpack(tmp_path / "a.zip", tmp_path, lambda name: name != "unwanted")
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*.txt")} == {"a.txt": b"ab" * 40_000, "b.txt": b"b"}
    assert not (tmp_path / "unwanted").exists()


def test_a_bomb_or_a_cut_archive_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros.png", bytes(10**8 + 1))
    with pytest.raises(InputError, match="times its size"):
        unpack(tmp_path / "bomb.zip", tmp_path / "inside", bool)
    for pack in zipped, tarred:
        (tmp_path / "cut").write_bytes(pack({"a.png": CONTENT})[:5000])
        with pytest.raises(InputError, match="cut: damaged"):
            unpack(tmp_path / "cut", tmp_path / "inside", bool)

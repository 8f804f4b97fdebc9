import base64
import hashlib
import io
import shutil
import tarfile
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from loopback import serving
from miniatures import tarred, zipped

from denseuq import InputError
from denseuq.data import download as module
from denseuq.data.archives import unpack
from denseuq.data.download import download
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
def server(monkeypatch):
    monkeypatch.setattr(module, "PAUSES", (0, 0, 0))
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
        (["cut", 503, "cut", 503, 503], [0, 2**19, 2**19, 3 * 2**18, 3 * 2**18, 3 * 2**18]),
    ],
)
def test_it_retries_and_resumes(server, tmp_path, faults, starts):
    server.faults["a.zip"] = faults
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == CONTENT and left_in(tmp_path) == ["a.zip"]
    assert [start for _, start in server.requests] == starts


def test_google_drives_form_is_answered_also_when_resuming(server, tmp_path):
    server.faults |= {"drive": ["form", "form"], "a.zip": ["cut"]}
    download(remote(server, "drive"), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == CONTENT and server.requests[-1] == ("a.zip", 2**19)
    assert server.paths[-1] == "/a.zip?confirm=t&uuid=a%26b"


def test_a_later_run_resumes_even_after_a_quota_page(server, tmp_path):
    server.faults["a.zip"] = ["cut", "page"]
    with pytest.raises(InputError, match="web page"):
        download(remote(server, "a.zip"), tmp_path / "a.zip")
    download(remote(server, "a.zip"), tmp_path / "a.zip")
    assert server.requests[-1] == ("a.zip", 2**19) and (tmp_path / "a.zip").read_bytes() == CONTENT
    assert download(remote(server, "a.zip"), tmp_path / "a.zip") is None and len(server.requests) == 3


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


def test_a_repack_comes_last_and_is_announced(server, tmp_path, caplog):
    download(remote(server, "gone.zip", repacks=[f"{server.url}/other.zip"]), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == CONTENT[:-1] and "repack" in caplog.text


@pytest.mark.parametrize(
    ("faults", "sha256", "cause"),
    [
        (["page"], None, "web page"),
        (["form"] * 9, None, "web page"),
        (["disguised page"], None, "web page"),
        ([], "0" * 64, SHA256),
        ([503] * 9, None, "503"),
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

import ast
import errno
import hashlib
from pathlib import Path

import pytest

from denseuq.errors import InputError
from denseuq.provenance import hashing, sources
from denseuq.provenance.record import Acceptance, Record
from denseuq.provenance.sources import outline

PLAIN = "def f(x, y=1):\n    return g(x, 'a', 1000.0)\n"


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ('"""Doc."""\n# Why.\ndef f(\n  x,\n  y = 1,\n):\n  """Doc."""\n\n  return (g(x, "a", 1e3))  # So.\n', True),
        (PLAIN.replace("1000.0", "1000"), False),
        (PLAIN.replace("y=1", "y=True"), False),
        (PLAIN.replace("'a'", "'a '"), False),
        (PLAIN.replace("y=1", "*, y=1"), False),
    ],
)
def test_only_what_python_runs_counts_as_code(text, same):
    assert (outline(ast.parse(text)) == outline(ast.parse(PLAIN))) == same


def test_the_outline_is_the_same_in_every_python():
    assert outline(ast.parse('"""Doc."""')) == outline(ast.parse("")) == "Module()"
    expected = "Module(body=[FunctionDef(name='f',args=arguments(),body=[Return(value=2)])])"
    assert outline(ast.parse("def f(): return 2")) == expected


@pytest.fixture
def hashes_of(tmp_path, monkeypatch):
    def of(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        sources._scan.cache_clear()
        return sources.source_hashes(["denseuq_mine"])

    monkeypatch.chdir(tmp_path)
    yield of
    sources._scan.cache_clear()


def test_a_plugin_counts_with_all_of_the_users_files_that_it_imports(hashes_of):
    files = {
        "denseuq_mine.py": "import json, torch, helper\ndef f():\n    from tools.noise import draw",
        "helper.py": "import loose.part",
        "loose/part.py": "",
        "tools/__init__.py": "",
        "tools/noise.py": "from . import scale\nfrom .shape import x",
        "tools/scale.py": "",
        "tools/shape.py": "",
        "tools/unused.py": "",
    }
    found = ["denseuq_mine", "helper", "loose.part", "tools", "tools.noise", "tools.scale", "tools.shape"]
    assert list(hashes_of(files).code) == found
    with pytest.raises(InputError, match=r"helper\.py: not valid Python"):
        hashes_of({"helper.py": "def"})


def test_a_record_of_version_1_still_goes_by_the_text(hashes_of):
    def text_hashes(text):
        return {"denseuq_mine": hashlib.sha256(text.encode()).hexdigest()[:16]}

    accepted = Acceptance(code=hashing.digest_of(text_hashes("x = 2")), changed=[], reason="", time="")
    record = Record.model_construct(sources=text_hashes("x = 1"), accepted=[accepted])
    assert [record.covers(hashes_of({"denseuq_mine.py": f"x = {x}"})) for x in (1, 2, 3)] == [True, True, False]


def test_hashes_are_found_where_their_notes_are_damaged_or_cannot_be_written(tmp_path, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    (file := tmp_path / "file").write_text("abc")
    hasher, expected = hashing.Hasher(tmp_path / "memo"), hashlib.sha256(b"abc").hexdigest()
    hasher.content(file)
    (note,) = (tmp_path / "memo").iterdir()
    note.write_text("")
    assert hasher.content(file).sha256 == expected and expected in note.read_text()
    note.unlink()
    monkeypatch.setattr(Path, "write_text", read_only)
    assert hasher.content(file).sha256 == expected

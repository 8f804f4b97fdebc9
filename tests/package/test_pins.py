"""The pinned packages, resolved for each system and each Python that the manual names."""

import os
import re
import subprocess
import sys
from functools import partial
from importlib.metadata import distributions

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from support import ROOT
from uv import find_uv_bin

pytestmark = pytest.mark.package

PYTHONS = ("3.11.0", "3.12.0", "3.13.0", "3.14.0")
# The oldest systems for which the pinned torch has a wheel.
SYSTEMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin")
MACOS = "14.0"
RUNNING, DEVELOPING = "requirements.txt", "requirements-dev.txt"
# These have no wheel, and need no compiler.
PURE_PYTHON = ("antlr4-python3-runtime", "connection-pool")
# The manual asks for a compiler where these are needed.
COMPILED = {"3.14.0": ("immutables",)}
CUDA = re.compile("cuda-.*|nvidia-.*|triton")


def pins_in(text):
    """Return the name and the version of each pinned package, whatever its marker."""
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    return {(canonicalize_name(pin.name), str(pin.specifier).removeprefix("==")) for pin in pins}


def pinned(*files):
    """Return the pins of these files together."""
    return {pin for file in files for pin in pins_in((ROOT / file).read_text())}


def resolved(python, system, *sources):
    """Return what an installation would get, apart from CUDA's packages, or fail with the resolver's reason."""
    command = [find_uv_bin(), "pip", "compile", *sources, "--no-header", "--no-annotate", "--python", sys.executable]
    command += ["--python-version", python, "--python-platform", system, "--only-binary", ":all:"]
    command += [f"--no-binary={name}" for name in (*PURE_PYTHON, *COMPILED.get(python, ()))]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": MACOS}
    run = partial(subprocess.run, cwd=ROOT, env=environment, capture_output=True, text=True)
    done = run([*command, "--offline"])  # what an earlier case fetched is mostly enough, and far quicker
    if done.returncode != 0:
        done = run(command)
    assert done.returncode == 0, done.stderr
    return {(name, version) for name, version in pins_in(done.stdout) if not CUDA.fullmatch(name)}


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("python", PYTHONS)
def test_the_pins_are_what_the_project_needs(python, system):
    """Check that each set resolves, and that it holds all that pyproject.toml asks for and nothing else."""
    project = ["pyproject.toml", "--group", "editable", "--extra", "study", "--constraints", RUNNING]
    running = resolved(python, system, RUNNING)
    assert running <= pinned(RUNNING)
    assert running == resolved(python, system, *project)
    both = resolved(python, system, RUNNING, DEVELOPING)
    assert both <= pinned(RUNNING, DEVELOPING)
    assert both == resolved(python, system, *project, "--extra", "dev", "--constraints", DEVELOPING)


def test_no_pin_refuses_a_later_python():
    """Check the upper bounds on Python of the installed pins, which pip enforces and uv ignores."""
    pins = pinned(RUNNING, DEVELOPING)
    installed = [each for each in distributions() if (canonicalize_name(each.name), each.version) in pins]
    assert installed
    for package in installed:
        allowed = SpecifierSet(package.metadata.get("Requires-Python", ""))
        assert PYTHONS[-1] in allowed, package.name


def test_the_pins_leave_cuda_to_torch():
    """Check that someone with a build of torch for the CPU gets none of CUDA's packages."""
    assert not [name for name, _ in pinned(RUNNING, DEVELOPING) if CUDA.fullmatch(name)]

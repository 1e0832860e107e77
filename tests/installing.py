"""Real installs of gensweep, made offline, in environments that borrow this one's libraries."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("analysis", "orchestrator", "worker")
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-cache-dir", "--disable-pip-version-check"]
LIBRARIES = Path(sysconfig.get_path("purelib"))


def run(*words, folder, status=0, programs=None):
    """The command's output, or with a status other than 0 its errors. `programs` goes first on the PATH."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if programs:
        environment["PATH"] = f"{programs}:{environment['PATH']}"
    ended = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stderr if status else ended.stdout


def copy_checkout(folder):
    """Builds start from a copy, since setuptools writes beside the source, and packs what an earlier build left."""
    for name in ("gensweep", *PACKAGES, "scripts", "tests", "examples"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def build_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--no-build-isolation", ".", folder=copy_checkout(folder))
    [built] = folder.glob("*.whl")
    return built


def install(*source, folder, only=None):
    """Make an environment, install gensweep in it, and return its folder of programs.

    It has this one's libraries, or `only` these and what they depend on. It does not read their .pth files, which lead
    to a checkout.
    """
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(LIBRARIES))
    flags = [*OFFLINE, "--ignore-installed", "--no-build-isolation"]
    run(folder / "bin/python", "-m", "pip", "install", *flags, *source, folder=folder)
    if only:
        (packages / "borrowed.pth").unlink()
        tops = {file.parts[0] for name in _with_dependencies(only) for file in distribution(name).files}
        for top in tops - {"..", "__pycache__"}:
            (packages / top).symlink_to(LIBRARIES / top)
    return folder / "bin"


def _with_dependencies(names):
    waiting, found = set(names), set()
    while waiting:
        found.add(name := waiting.pop())
        needs = map(Requirement, distribution(name).requires or [])
        waiting |= {need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})} - found
    return found

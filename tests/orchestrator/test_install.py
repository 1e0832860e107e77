"""Builds of torch through the set-up scripts, with real pip, and tiny wheels in indexes on disk."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.orchestrator.lab import ROOT

# As in the real indexes, CUDA's libraries have a name for each version of CUDA, and share their files.
LIBRARIES = {"": "nvidia_cudnn_cu13", "+cu126": "nvidia_cudnn_cu12", "+cpu": None}
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """\
import shutil
def build_editable(folder, *_, **__):
    shutil.copy("gensweep-1-py3-none-any.whl", folder)
    return "gensweep-1-py3-none-any.whl"
"""


def wheel(folder, name, version, requires=(), files=None):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires if requirement)
    files = (files or {}) | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))


def publish(indexes, version, build):
    index, library = indexes / (build[1:] or "pypi"), LIBRARIES[build]
    wheel(index / "torch", "torch", version + build, [library])
    wheel(index / "torchvision", "torchvision", version + build, [f"torch=={version}"])
    if library:
        wheel(index / library.replace("_", "-"), library, "9", files={"nvidia/cudnn": library})
    for project in index.iterdir():
        links = (f'<a href="{path.name}">{path.name}</a>' for path in project.glob("*.whl"))
        (project / "index.html").write_text(f"<!DOCTYPE html>{''.join(links)}")


class Machine:
    def __init__(self, folder, indexes, empty_venv):
        self.folder = folder
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        shutil.copytree(ROOT / "gensweep", folder / "gensweep", symlinks=True)
        shutil.copytree(empty_venv, folder / ".venv", symlinks=True)
        (folder / "pyproject.toml").write_text(PYPROJECT)
        (folder / "backend.py").write_text(BACKEND)
        wheel(folder, "gensweep", "1", ["torch>=2", "torchvision"])
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "TORCH_"))
        }
        self.environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": (indexes / "pypi").as_uri()}
        self.environment |= {"TORCH_INDEX": indexes.as_uri(), "PYTHON": sys.executable, "PYTHONPATH": ""}

    def run(self, script, *words, status=0, **variables):
        words, environment = ["bash", self.folder / "scripts" / script, *words], self.environment | variables
        ended = subprocess.run(words, env=environment, capture_output=True, text=True)
        assert ended.returncode == status, ended.stderr
        return ended.stderr

    def join(self, head, **variables):
        shutil.copytree(head.folder / "versions", self.folder / "versions", dirs_exist_ok=True)
        self.run("setup_node.sh", "worker", **variables)

    def has(self, version):
        """This torch and its torchvision, and only their own CUDA libraries."""
        (packages,) = self.folder.glob(".venv/lib/*/site-packages")
        library, cudnn = LIBRARIES[version[3:]], packages / "nvidia/cudnn"
        found = {path.stem for pattern in ("torch*.dist-info", "nvidia*.dist-info") for path in packages.glob(pattern)}
        assert found == {f"torch-{version}", f"torchvision-{version}", *([f"{library}-9"] if library else [])}
        assert (cudnn.read_text() if cudnn.exists() else None) == library


@pytest.fixture(scope="module")
def empty_venv(tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True, with_pip=True)
    return folder


@pytest.fixture
def indexes(tmp_path):
    for build in LIBRARIES:
        publish(tmp_path / "indexes", "2.1", build)
    return tmp_path / "indexes"


@pytest.fixture
def head(tmp_path, indexes, empty_venv):
    return Machine(tmp_path / "head", indexes, empty_venv)


def test_workers_follow_the_heads_build_whatever_is_newer_or_already_there(head, tmp_path, indexes, empty_venv):
    worker = Machine(tmp_path / "worker", indexes, empty_venv)
    publish(indexes, "2.2", "")
    head.run("setup_node.sh", "head", TORCH_BUILD="cu126")
    head.has("2.1+cu126")
    publish(indexes, "2.2", "+cu126")
    worker.join(head, TORCH_BUILD="cpu")
    worker.has("2.1+cu126")

    head.run("setup_node.sh", "head", TORCH_BUILD="pypi")
    worker.join(head)  # to pip, 2.1+cu126 is as good as 2.1
    head.has("2.1"), worker.has("2.1")


def test_a_build_replaces_another_of_its_version_and_then_stays(head, indexes):
    head.run("install.sh")
    head.has("2.1")
    publish(indexes, "2.2", "+cpu")
    assert "Replacing torch 2.1 " in head.run("install.sh", TORCH_BUILD="cpu")
    head.has("2.1+cpu")
    assert head.run("install.sh", TORCH_BUILD="cpu") == ""
    assert "for CPUs only" in head.run("setup_node.sh", "head")
    assert "torch==2.1+cpu" in (head.folder / "versions/packages.txt").read_text().split()

    error = head.run("install.sh", status=2, TORCH_BUILD="cu162", TORCH_INDEX="", PIP_NO_INDEX="1")
    assert "no torch for this machine at https://download.pytorch.org/whl/cu162" in error
    head.has("2.1+cpu")

"""A real wheel, in an environment of its own, far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from gensweep.orchestrator.cluster.identity import code_here

ROOT = Path(__file__).resolve().parents[1]
STORES = ROOT / "tests/orchestrator/stores"
PACKAGES = ("analysis", "orchestrator", "worker")
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-cache-dir", "--disable-pip-version-check"]


def run(*words, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ended = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, since setuptools writes beside the source, and packs what an earlier build left there."""
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("gensweep", *PACKAGES, "scripts", "tests", "examples"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--no-build-isolation", ".", folder=folder)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """The new environment borrows this one's libraries. It does not read their .pth files, which lead to a checkout."""
    folder = tmp_path_factory.mktemp("installed")
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(folder / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", wheel, folder=folder)
    return folder / "bin"


def test_it_has_every_module_and_data_file_and_no_tests(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    walked = os.walk(ROOT / "gensweep", followlinks=True)
    files = [Path(folder, name) for folder, _, within in walked for name in within if not name.endswith(".pyc")]
    expected = sorted(str(path.relative_to(ROOT)) for path in files if not path.name.startswith("."))
    assert sorted(name for name in names if name.startswith("gensweep/")) == expected
    assert {name.partition("/")[0] for name in names} == {"gensweep", "analysis", "worker"}


def test_a_cluster_takes_it_for_the_checkouts_code(programs, tmp_path):
    code = "import json; from gensweep.orchestrator.cluster import identity as i; "
    code += "print(json.dumps([str(i.ROOT), i.code_here()]))"
    root, files = json.loads(run(programs / "python", "-c", code, folder=tmp_path))
    assert Path(root).is_relative_to(programs.parent)
    assert files == code_here() and "worker/run.py" in files


OLD_NAMES = """
import sys
import gensweep
assert not {"torch", "ray"} & sys.modules.keys()
import analysis
assert analysis.load is gensweep.load and analysis.evaluate is gensweep.evaluate
assert analysis.AnalysisError is gensweep.AnalysisError
assert len(analysis.load("thesis")) == 270 and "torch" not in sys.modules
import worker.measures
assert worker.measures.Undefined is gensweep.Undefined
assert all(module.__file__.startswith(sys.prefix) for module in (gensweep, analysis, worker.measures))
"""


def test_the_first_releases_names_are_the_same_objects(programs, tmp_path):
    run(programs / "python", "-c", OLD_NAMES, folder=tmp_path)


def test_a_store_of_the_first_release_opens_resumes_and_reports(programs, tmp_path):
    store, gensweep = shutil.copytree(STORES / "format-1", tmp_path / "store"), programs / "gensweep"

    def states():
        return [row["state"] for row in json.loads(run(gensweep, "status", store, "--json", folder=tmp_path))]

    assert "launch" in run(gensweep, "--help", folder=tmp_path)
    assert states() == ["max_epochs", "max_epochs", "pending"]
    assert "Missing: 1 pending" in run(programs / "python", "-m", "analysis", store, folder=tmp_path)
    assert "resumed after epoch 2" in run(
        gensweep, "train", STORES / "format-1.yaml", "--store", store, folder=tmp_path
    )
    assert states() == ["max_epochs"] * 3
    run(gensweep, "report", store, "--out", "out", folder=tmp_path)
    assert (tmp_path / "out/report.html").exists()
    assert len((tmp_path / "out/runs.csv").read_text().splitlines()) == 1 + 3


def test_its_runs_of_the_users_code_keep_their_ids_beside_the_users_own_worker_py(programs, tmp_path):
    shutil.copytree(STORES / "own-code", tmp_path, dirs_exist_ok=True)
    for name in PACKAGES:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('this is my own')")
    ids = {row["run_id"] for row in json.loads((tmp_path / "store/store.json").read_text())["runs"]}
    output = run(programs / "python", "-m", "gensweep", "train", "sweep.yaml", "--store", "store", folder=tmp_path)
    assert "resumed after epoch 2" in output
    assert {path.stem for path in (tmp_path / "store/runs").glob("*.parquet")} == ids

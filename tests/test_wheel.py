"""A real wheel, git URL and clone, each in an environment of its own, far from the checkout."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from gensweep.orchestrator.cluster.identity import code_here
from tests.installing import PACKAGES, ROOT, build_wheel, copy_checkout, install, run

STORES = ROOT / "tests/orchestrator/stores"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return install(wheel, folder=tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """With the working tree committed, so that what .gitignore hides is missing, as from anyone's clone."""
    folder = copy_checkout(tmp_path_factory.mktemp("repository"))
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], [*author, "commit", "--message", "all"]):
        run("git", *words, folder=folder)
    return folder


def files_of(programs, folder):
    """The package that this environment imports: its folder, and its files' contents."""
    root = Path(run(programs / "python", "-c", "import gensweep; print(*gensweep.__path__)", folder=folder).strip())
    files = [Path(within, name) for within, _, names in os.walk(root, followlinks=True) for name in names]
    return root, {file.relative_to(root): file.read_bytes() for file in files if file.suffix != ".pyc"}


def train_one_run_of_the_demo(programs, folder):
    plan = json.loads(run(programs / "gensweep", "launch", "demo", "--dry-run", "--json", folder=folder))
    run(programs / "gensweep", "train", "demo", "--only", f"run_id={plan[0]['run_id']}", folder=folder)
    assert (folder / f"runs/demo/runs/{plan[0]['run_id']}.parquet").exists()
    assert (folder / "runs/demo/report/report.html").exists()


def test_the_demo_needs_nothing_from_the_checkout(programs, tmp_path):
    train_one_run_of_the_demo(programs, tmp_path)


def test_a_git_url_installs_the_same_files(programs, repository, tmp_path):
    """So the demo, and the tutorial that test_tutorial.py runs from a wheel, work from it too."""
    from_git = install(f"git+{repository.as_uri()}", folder=tmp_path / "environment")
    root, files = files_of(from_git, tmp_path)
    assert root.is_relative_to(from_git.parent)
    assert files == files_of(programs, tmp_path)[1]
    assert "launch" in run(from_git / "gensweep", "--help", folder=tmp_path)


def test_an_editable_clone_has_the_same_files_and_works_from_the_folder_above_it(programs, repository, tmp_path):
    run("git", "clone", repository, "gensweep", folder=tmp_path)  # a folder of this name could hide the package
    from_clone = install("--editable", tmp_path / "gensweep", folder=tmp_path / "environment")
    root, files = files_of(from_clone, tmp_path)
    assert root == tmp_path / "gensweep/gensweep"
    assert files == files_of(programs, tmp_path)[1]
    train_one_run_of_the_demo(from_clone, tmp_path)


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

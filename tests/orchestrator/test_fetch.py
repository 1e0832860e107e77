import shutil
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.commands.fetch import analysis_files, save, unpack
from gensweep.worker.store import Store
from gensweep.worker.store.manifest import require_manifest
from tests.analysis import stores
from tests.orchestrator.lab import ROOT, snapshot


def contents(folder):
    return {str(path.relative_to(folder)): content for path, (content, _) in snapshot(folder).items()}


def fetch(store, destination):
    return save(analysis_files(str(store)), str(destination))


@pytest.fixture(scope="module")
def packed(unbroken_store):
    """What a head sends."""
    return subprocess.check_output([sys.executable, "-m", "gensweep", "pack", unbroken_store], cwd=ROOT)


def test_a_copy_has_the_results_and_no_weights_or_strays(finished):
    (finished.store / "runs/.DS_Store").write_text("stray")
    assert "Copied 3 finished runs" in finished.run("fetch", finished.store, "copy")
    whole = contents(finished.store)
    wanted = {name: content for name, content in whole.items() if name.endswith((".parquet", "store.json", "us.json"))}
    assert contents(finished.folder / "copy") == wanted
    assert any(name.endswith(".pt") for name in whole)


def test_fetching_again_adds_the_runs_that_have_ended_since(finished, unbroken_store, tmp_path):
    next((finished.store / "runs").iterdir()).unlink()  # its measures are written, and its row not yet
    assert fetch(finished.store, tmp_path / "copy") == 2
    assert len(list((tmp_path / "copy/measures").iterdir())) == 2
    assert fetch(unbroken_store, tmp_path / "copy") == 3
    assert contents(tmp_path / "copy") == dict(analysis_files(str(unbroken_store)))


@pytest.mark.parametrize("change", [{"name": "other"}, {"fingerprints": {"digits": "other"}}])
def test_it_does_not_mix_two_stores(finished, tmp_path, change):
    fetch(finished.store, tmp_path / "copy")
    before, store = snapshot(tmp_path / "copy"), Store(str(finished.store))
    store.write_json("store.json", require_manifest(store) | change)
    with pytest.raises(InputError, match="another store"):
        fetch(finished.store, tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == before


def test_it_does_not_write_into_a_store_that_was_trained_into(finished, unbroken_store):
    before = snapshot(finished.store)
    with pytest.raises(InputError, match="trained into"):
        fetch(unbroken_store, finished.store)
    assert snapshot(finished.store) == before


def test_what_is_not_a_store_leaves_no_copy(tmp_path):
    with pytest.raises(InputError, match="not a store"):
        fetch(tmp_path / "typo", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_a_head_sends_the_same_files(packed, unbroken_store):
    assert list(unpack(BytesIO(packed))) == list(analysis_files(str(unbroken_store)))


def test_a_copy_cut_short_anywhere_has_only_whole_runs(packed, unbroken_store, tmp_path):
    whole, counts = contents(unbroken_store), set()
    for length in range(0, len(packed), 1001):
        counts.add(save(unpack(BytesIO(packed[:length])), str(tmp_path / "copy")))
        copy = contents(tmp_path / "copy")
        assert copy.items() <= whole.items()
        for name in copy:
            if name.startswith("runs/"):
                assert {"store.json", name.replace("runs", "measures"), name.replace("runs", "curves")} <= copy.keys()
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
    assert {0, 1, 2} <= counts


def test_a_head_cannot_write_outside_the_copy():
    stream = BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in ("../store.json", "/runs/a.parquet", "runs/../../a.parquet", "runs/a.parquet"):
            archive.addfile(tarfile.TarInfo(name))
    assert [name for name, _ in unpack(BytesIO(stream.getvalue()))] == ["runs/a.parquet"]


def test_a_copy_has_the_snapshots(tmp_path):
    store = stores.Store(tmp_path / "store", {})
    store.add(0, 0.1, 1.0)
    store.snapshots(0, {"epoch": 2})
    store.measure_early(0, {"measure": "sotl", "epoch": 2, "value": 0.5})
    assert fetch(store.path, tmp_path / "copy") == 1
    assert contents(tmp_path / "copy") == contents(store.path)

import importlib
import json
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import gensweep
from gensweep.worker.precision import keeping_switches, switches
from gensweep.worker.store import Store
from gensweep.worker.store.lease import hold
from tests.orchestrator.checkpoints import PARTS, Folder
from tests.orchestrator.lab import ROOT, snapshot

OLD_STORES = sorted(path.parent for path in (ROOT / "tests/orchestrator/stores").rglob("store.json"))


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path, capsys)
    folder.imports("checkpoint,initial,optimizer\na.pt,b.pt,lion\nc.pt,,sgd\n")
    return folder


@torch.no_grad()
def mean_loss(run, split):
    network = run.network()
    return torch.cat([run.loss(network(inputs), targets) for inputs, targets in run.batches(split)]).mean().item()


def test_an_imported_run_has_its_own_weights_and_data_and_the_store_is_only_read(folder):
    with hold(Store(str(folder.store)), "launch"):
        before = {path: state for path, state in snapshot(folder.store).items() if "leases" not in path.parts}
        run = gensweep.load_run(Path("store"), folder.ids[0], code=Path("parts.py"), device="cpu")
    assert snapshot(folder.store) == before
    [(inputs, targets)] = run.batches("test")
    assert all(map(torch.equal, (inputs, targets), folder.parts["data"]()[2:]))
    assert torch.equal(run.network()(inputs), folder.networks["a"](inputs))
    assert torch.equal(run.network("initial")(inputs), folder.networks["b"](inputs))
    assert run.settings["optimizer"] == "lion" and "lr" not in run.settings
    with pytest.raises(gensweep.Undefined, match="column `initial`"):
        gensweep.load_run("store", folder.ids[1], code=["parts.py"]).network("initial")


def test_the_notebooks_own_import_of_the_code_stays_its_own(folder, monkeypatch):
    monkeypatch.syspath_prepend(".")
    gensweep.load_run("store", folder.ids[0], code="parts.py")  # which ends the hold of the fixture's import
    monkeypatch.delitem(sys.modules, "parts", raising=False)
    mine = importlib.import_module("parts")
    run = gensweep.load_run("store", folder.ids[0], code="parts.py")
    before = mean_loss(run, "train")
    Path("parts.py").write_text("EDITED = True")
    assert sys.modules["parts"] is mine and importlib.reload(mine).EDITED
    assert mean_loss(run, "train") == before and sys.modules.pop("parts") is mine


def test_the_generators_and_switches_stay_as_they_were(folder):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()
        return generators, switches(), torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic

    Path("parts.py").write_text(PARTS + "\n# So that it is imported anew.\n")
    with keeping_switches():
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = True, False
        before = state()
        mean_loss(gensweep.load_run("store", folder.ids[0], code="parts.py"), "train")
        assert state() == before


@pytest.mark.parametrize("store", OLD_STORES, ids=lambda store: str(store.relative_to(ROOT)))
def test_a_run_of_an_earlier_release_gives_its_stored_losses(store):
    before, code = snapshot(store), list(store.parent.glob("*.py"))
    curves = pd.read_parquet(store / "curves")
    for row in pd.read_parquet(store / "runs").query("state != 'diverged'").itertuples():
        run = gensweep.load_run(store, row.run_id, code=code)
        assert run.losses == list(curves.loss[curves.run_id == row.run_id])
        if json.loads(row.settings)["views"] == 1:
            assert mean_loss(run, "test") == pytest.approx(row.test_loss, rel=1e-4)
    assert snapshot(store) == before


def test_what_cannot_be_opened_is_told_and_left_alone(folder):
    first, second = folder.ids
    with pytest.raises(gensweep.InputError, match=f"no run '{first[:-1]}' .did you mean '{first}'"):
        gensweep.load_run("store", first[:-1])
    with pytest.raises(gensweep.InputError, match=r"version of 'parts\.py' with `code=`"):
        gensweep.load_run("store", first)
    with pytest.raises(gensweep.InputError, match="device 'gpu' cannot be used"):
        gensweep.load_run("store", first, code="parts.py", device="gpu")
    with pytest.raises(gensweep.InputError, match="is not a store"):
        gensweep.load_run("elsewhere", first)
    next(folder.store.glob(f"weights/{first}/*/final.pt")).write_bytes(b"broken")
    shutil.rmtree(folder.store / "weights" / second)
    before = snapshot(folder.store)
    for run_id, cause in ((first, r"final\.pt is damaged"), (second, "lacks the weights.*import its manifest")):
        with pytest.raises(gensweep.InputError, match=cause):
            gensweep.load_run("store", run_id, code="parts.py")
    assert snapshot(folder.store) == before

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.nn import functional as F

import gensweep
from gensweep.worker.store.store import Store
from tests.orchestrator.checkpoints import PARTS, Folder
from tests.orchestrator.lab import ROOT, snapshot

THREE = "checkpoint,lr\na.pt,0.1\nb.pt,0.2\nc.pt,0.3\n"
SWEEP = "base: {dataset: digits, model: mlp, depth: 1, max_epochs: 1, measures: [sotl]}"


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)


def results_in(store):
    return {path: state for name in ("runs", "measures", "weights") for path, state in snapshot(store / name).items()}


@pytest.mark.slow
def test_the_examples_checkpoints_show_their_loops_own_accuracies(lab):
    example = ROOT / "examples/checkpoints"
    subprocess.run([sys.executable, "-B", example / "train.py", lab.folder / "saved"], check=True)
    functions = ["--model", f"{example}/digits.py:network", "--dataset", f"{example}/digits.py:data"]
    assert "agree" in lab.run("import", "saved/manifest.csv", "--store", "store", *functions)
    measuring = ["measure", "store", "margin", "distance_from_init", "--code", example / "digits.py"]
    assert "embedded Ray" in lab.run(*measuring, "--only", "lr=0.01", "--address", "local")
    assert "4 done, 8 to go" in lab.run(*measuring, "--no-ray")
    lab.run("fetch", "store", "copy")
    lab.run("report", "copy", "--out", "report")
    saved, runs = (pd.read_csv(lab.folder / name) for name in ("saved/manifest.csv", "report/runs.csv"))
    both = saved.merge(runs, on=["checkpoint", "model.width", "lr", "seed"], suffixes=("", "_here"))
    assert len(both) == 12 and saved.test_accuracy.nunique() > 6
    for name in ("train_accuracy", "test_accuracy"):
        assert list(both[f"{name}_here"]) == pytest.approx(list(both[name]), abs=1e-12)
    for row in both.itertuples():
        final, initial = (
            torch.load(lab.folder / "saved" / row.checkpoint),
            torch.load(lab.folder / "saved" / row.initial),
        )
        squares = sum((final["model"][key] - initial[key]).square().sum() for key in initial)
        assert row.distance_from_init == pytest.approx(squares.sqrt().item(), rel=1e-5)


def test_the_networks_get_the_data_as_it_is_and_the_arguments_of_their_rows(folder):
    wide = folder.save("wide", 3, width=7, activation="tanh")
    folder.imports("Checkpoint,Model.Width,model.activation,dataset.count\na.pt,,relu,\nwide.pt,7.0,tanh,30\n")
    assert folder.stored_scores() == [folder.scores(folder.networks["a"]), folder.scores(wide, count=30)]
    assert set(folder.rows().state) == {"imported"} and folder.rows().epochs.isna().all()
    assert folder.manifest["axes"] == {"all": ["dataset.count", "model.width", "model.activation"]}
    ids = folder.ids
    folder.imports(
        "checkpoint\nwide.pt\n",
        *["--set", "model.width=7", "--set", "model.activation=tanh", "--set", "dataset.count=30"],
    )
    assert folder.ids == ids[1:]


def test_hyper_parameters_of_any_name_and_value_change_nothing(folder):
    header = "checkpoint,lr,optimizer,dropout,epochs,views,train_size,augment,width,loss,model,stages,random_seed"
    rows = ['a.pt,-1,lion,1.5,10,4,7,true,99,focal,x,"[1, 2]",3', "b.pt,auto,sgd,0,20,0,9,false,3,mse,y,(4),4"]
    output = folder.imports("\n".join([header, *rows]))
    assert "width is not passed to parts.py:network" in output
    assert folder.stored_scores() == [folder.scores(folder.networks[name]) for name in "ab"]
    folder.measures("margin", "--only", "optimizer=lion,sgd", "--only", "stages=[1,2]")
    runs = gensweep.load(folder.store)
    assert list(runs.training_epochs) == [10, 20] and list(runs.training_loss) == ["focal", "mse"]
    assert list(runs.seed) == [3, 4] and list(runs.margin.isna()) == [False, True]
    assert len(folder.manifest["axes"]["all"]) == 11
    listed = json.loads(folder.run("status", folder.store, "--json"))
    assert [(run["checkpoint"], run["state"], run["lr"]) for run in listed] == [
        ("a.pt", "imported", -1),
        ("b.pt", "imported", "auto"),
    ]
    assert "2 runs, 1 done" in folder.measures("margin", "--dry-run")
    assert "imported, so they have no snapshots" in folder.measures("margin", "--at", "1", status=2)


def test_results_in_the_manifest_are_no_hyper_parameters_and_are_compared(folder):
    header = "checkpoint,lr,gap,Test Accuracy,margin,val_acc,loss,notes,loss_weight\n"
    output = folder.imports(header + "a.pt,1,0.1,99%,3,0.5,0.3,good,1\nb.pt,2,0.2,98%,4,0.6,0.4,bad,2\n")
    assert folder.manifest["axes"] == {"all": ["lr", "loss_weight"]}
    assert "not hyper-parameters: gap, test_accuracy, margin, val_acc, loss." in output
    assert "another test accuracy for 2 runs" in output
    Path("mine.py").write_text("def loss_weight(run): return 1")
    assert "have a hyper-parameter 'loss_weight'" in folder.measures("mine.py:loss_weight", status=2)


def test_a_spreadsheet_gives_the_same_runs(folder):
    folder.imports(THREE)
    ids = folder.ids
    folder.imports("My runs;\n;\nCHECKPOINT;LR\na.pt;0,1\n;\nb.pt;0,20\nc.pt;3e-1\n")
    assert folder.ids == ids
    pd.DataFrame({"checkpoint": ["a.pt", "b.pt", "c.pt"], "lr": [0.1, 0.2, 0.3]}).to_excel("m.xlsx", startrow=2)
    folder.run("import", "m.xlsx", "--store", "store", "--model", "parts.py:network", "--dataset", "parts.py:data")
    assert folder.ids == ids


def test_what_a_run_lacks_is_null_until_the_manifest_gives_it(folder):
    names = ["sotl", "distance_from_init", "implicit_regulariser", "initial_grad_variance", "margin"]
    folder.imports("checkpoint\na.pt\n")
    folder.measures(*names)
    before = folder.values().loc[folder.ids[0]]
    for name, word in zip(names, ["`losses`", "`initial`", "`batch_size`", "'epoch1'"], strict=False):
        assert word in before.reason[name]
    folder.imports("checkpoint,initial,Batch Size\na.pt,b.pt,8\n")
    folder.measures(*names)
    after = folder.values().loc[folder.ids[0]]
    assert list(after.value[names].notna()) == [False, True, True, False, True]
    assert after.seconds["margin"] == before.seconds["margin"]  # it was not taken again


def test_importing_again_adds_rows_and_shows_corrections(folder):
    Path("mine.py").write_text("def rate(run): return run.settings['lr']")
    folder.imports("checkpoint,lr\na.pt,0.1\nb.pt,7\n")
    folder.measures("margin", "mine.py:rate")
    ids, before, margins = folder.ids, results_in(folder.store), list(gensweep.load(folder.store).margin)
    Path("a.pt").rename("moved.pt")
    assert "Imported 0 runs" in folder.imports("checkpoint,lr,empty\nmoved.pt,1e-1,\nb.pt,7,\n")
    assert results_in(folder.store) == before
    Path("moved.pt").rename("a.pt")
    assert "Replaced 1 run" in folder.imports(THREE)
    assert folder.ids[0] == ids[0] and len(list(folder.store.glob("runs/*"))) == 3
    assert list(gensweep.load(folder.store).margin[:2]) == margins
    folder.measures("mine.py:rate")
    runs = gensweep.load(folder.store)
    assert list(runs.rate) == list(runs.lr) == [0.1, 0.2, 0.3]


def test_other_weights_under_the_same_name_are_another_run(folder):
    folder.imports(THREE)
    ids, retrained = folder.ids, folder.save("b", 9)
    assert "1 run of earlier ones" in folder.imports(THREE)
    assert [new == old for new, old in zip(folder.ids, ids, strict=True)] == [True, False, True]
    assert folder.stored_scores()[1] == folder.scores(retrained)


@pytest.mark.slow
@pytest.mark.parametrize("writes", [2, 5, 9, 14])
def test_an_import_that_is_cut_short_is_finished_by_the_next(folder, writes):
    def cut(frame, event, _):
        if event == "call" and frame.f_code is Store.write.__code__ and next(count, None) is None:
            raise SystemExit(137)

    count = iter(range(writes))
    sys.setprofile(cut)
    try:
        folder.imports(THREE, status=137)
    finally:
        sys.setprofile(None)
    folder.imports(THREE)
    assert folder.stored_scores() == [folder.scores(network) for network in folder.networks.values()]
    assert "3 of 3 runs done" in folder.measures("margin")


def test_lost_files_come_back_by_importing_and_never_by_training(folder):
    folder.imports("checkpoint,initial\na.pt,b.pt\n")
    folder.measures("margin")
    [initial] = folder.store.glob("weights/*/*/initial.pt")
    initial.write_bytes(initial.read_bytes()[:-99])
    assert "import its manifest again" in folder.measures("distance_from_init", status=1)
    (folder.store / f"runs/{folder.ids[0]}.parquet").write_bytes(b"broken")
    folder.imports("checkpoint,initial\na.pt,b.pt\n")
    assert list(folder.values().loc[folder.ids[0]].index) == ["margin"]
    folder.measures("distance_from_init")
    assert folder.values().value.notna().sum() == 2


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_sweep_and_an_import_keep_out_of_each_others_stores(folder, is_listed):
    Path("sweep.yaml").write_text(SWEEP)
    folder.imports(THREE)
    folder.run("train", "sweep.yaml", "--store", "swept")
    if not is_listed:
        for store in ("store", "swept"):
            Path(store, "store.json").write_text("{")
    before = snapshot(folder.store), snapshot(Path("swept"))
    for command in (["train"], ["launch", "--address", "local"]):
        assert "holds imported runs" in folder.run(*command, "sweep.yaml", "--store", "store", status=2)
    assert "holds a sweep's runs" in folder.imports(THREE, "--store", "swept", status=2)
    assert (snapshot(folder.store), snapshot(Path("swept"))) == before


def test_measure_runs_only_the_code_that_was_imported(folder):
    folder.imports(THREE)
    assert "with --code" in folder.run("measure", "store", "margin", "--no-ray", status=2)
    Path("parts.py").write_text(PARTS.replace("/ 64", "/ 255"))
    assert "give that version of 'parts.py'" in folder.measures("margin", status=2)


def test_weights_that_are_not_finite_have_diverged(folder):
    state = folder.networks["b"].state_dict()
    torch.save(state | {"last.bias": torch.full((3,), torch.nan)}, "b.pt")
    assert "loss of b.pt is not finite" in folder.imports(THREE)
    folder.measures("margin")
    assert list(folder.rows().state) == ["imported", "diverged", "imported"]
    assert "0 to go" in folder.measures("margin")


REGRESSION = """\
from types import SimpleNamespace
import torch
from torch import nn
from torch.utils.data import DataLoader


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.head = nn.Embedding(9, 4).requires_grad_(False), nn.Linear(4, 1)

    def forward(self, tokens, scale):
        return SimpleNamespace(logits=self.head(self.frozen(tokens).mean(1)) * scale)


def network():
    return Network()


def data():
    inputs = [{"tokens": torch.tensor([i % 9, i % 4]), "scale": torch.tensor([i / 9])} for i in range(30)]
    rows = list(zip(inputs, torch.arange(30)[:, None] / 5))
    return DataLoader(rows[:20], 6), DataLoader(rows[20:], 6)


def absolute(outputs, targets):
    return (outputs - targets).abs()[:, 0]
"""


@pytest.mark.parametrize(("loss", "plain"), [("mse", F.mse_loss), ("other.py:absolute", F.l1_loss)])
def test_regression_on_loaders_of_dicts_with_frozen_weights(folder, loss, plain):
    Path("other.py").write_text(REGRESSION)
    exec(REGRESSION, code := {})
    network = code["network"]()
    torch.save(network.state_dict(), "a.pt")
    functions = ["--model", "other.py:network", "--dataset", "other.py:data"]
    assert "--loss mse" in folder.imports("checkpoint\na.pt\n", *functions, status=2)
    folder.imports("checkpoint\na.pt\n", *functions, "--loss", loss)
    train, test = (
        sum(plain(network(**inputs).logits, targets, reduction="sum").item() for inputs, targets in loader)
        / len(loader.dataset)
        for loader in code["data"]()
    )
    [row] = folder.rows().itertuples()
    assert (row.gap, row.parameters) == (pytest.approx(test - train, rel=1e-5), 5) and pd.isna(row.test_accuracy)
    folder.measures("final_grad_variance", "--code", "other.py")
    assert folder.values().value.notna().all()


def test_a_network_that_its_weights_do_not_fix_is_refused(folder):
    drawn = PARTS.replace("self.activation =", "self.shift = torch.randn(12)\n        self.activation =")
    Path("parts.py").write_text(drawn.replace("/ 64", "/ 64 + self.shift"))
    assert "(shift)" in folder.imports(THREE, status=2)


def test_changed_data_is_refused(folder):
    Path("parts.py").write_text(PARTS.replace("count=40", "data, count=40").replace("seed(1)", "seed(len(data))"))
    folder.imports(THREE, "--data", "one")
    folder.measures("margin")
    assert "fingerprint" in folder.imports(THREE, "--data", "three", status=2)


@pytest.mark.parametrize(
    ("table", "flags", "cause"),
    [
        ("file,lr\na.pt,1\n", [], "no column `checkpoint`"),
        ("checkpoint,lr\n", [], "has no runs"),
        ("checkpoint,lr,x\na.pt,1,2\n,2,3\n", [], "Row 3 of manifest.csv: its checkpoint is empty"),
        ("checkpoint,seed\na.pt,0.5\n", [], "its seed is 0.5"),
        ("checkpoint,model.widht\na.pt,5\n", [], "no argument `widht`"),
        ("checkpoint,model.width\na.pt,wide\n", [], "model.width is 'wide', where its default is 5"),
        ("checkpoint,model.width\na.pt,5\n", ["--set", "model.width=5"], "both give model.width"),
        (THREE, ["--set", "lr=1"], "write dataset.NAME or model.NAME"),
        (THREE, ["--loss", "hinge"], "no loss 'hinge'"),
        (THREE, ["--dataset", "cifar10"], "names no function"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(folder, table, flags, cause):
    assert cause in folder.imports(table, *flags, status=2)
    assert not folder.store.exists()


def test_every_bad_checkpoint_is_told_before_anything_is_written(folder):
    folder.save("wide", 3, width=7)
    shutil.copy("parts.py", "text.pt")
    output = folder.imports("checkpoint,initial\na.pt,b.pt\nwide.pt,\ngone.pt,\nc.pt,text.pt\n", status=2)
    for words in (
        "Row 3: wide.pt does not fit",
        "first.weight ((7, 12), not (5, 12))",
        "Row 4: gone",
        "Row 5: text.pt",
    ):
        assert words in output
    assert not folder.store.exists()


def test_a_network_counts_once_in_each_of_its_groups(folder):
    output = folder.imports("checkpoint,group,lr\na.pt,x,1\na.pt,x,1.0\na.pt,y,1\nb.pt,y,2\nb.pt,y,3\n")
    assert "Row 3 has the weights and settings of row 2" in output and "row 6 has the very weights of row 5" in output
    assert list(gensweep.load(folder.store).group) == ["x", "y", "y", "y"] and len(set(folder.ids)) == 3


def test_a_default_that_is_written_down_is_the_same_run(folder):
    Path("parts.py").write_text(PARTS.replace('activation="relu"', 'activation="relu", gains=(1.0, 0.5)'))
    folder.imports("checkpoint\na.pt\n")
    assert "Imported 0 runs" in folder.imports('checkpoint,model.width,model.gains\na.pt,5,"(1, 0.5)"\n')

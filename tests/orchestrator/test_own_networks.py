"""Networks and optimisers that people bring, from the sweep file on: they train, or are refused before any run does."""

from pathlib import Path

import pandas as pd
import pytest

from gensweep.orchestrator.cli import main
from gensweep.orchestrator.jobs.job import make_job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.worker.run import execute

CASES = Path(__file__).parent / "networks"


def sotl_of(case, store, *changes, only=()):
    """Train the case's sweep, and return each run's settings and `sotl`."""
    job = make_job(str(CASES / case / "sweep.yaml"), str(store), changes, only)
    job.store.create()
    for run in make_plan(job).missing:
        execute(run, job.options)
    measures = pd.read_parquet(store / "measures").query("measure == 'sotl'").set_index("run_id").value
    return [(run.config.settings(), measures[run.run_id]) for run in job.selected]


def test_an_optional_closure_is_given(tmp_path):
    runs = sotl_of("optional-closure", tmp_path / "own")
    sotl = {(settings["optimizer.strict"], settings["optimizer.rho"]): value for settings, value in runs}
    assert len(sotl) == 4 and sotl[True, 0] == sotl[False, 0] and sotl[True, 0.5] == sotl[False, 0.5]
    assert sotl[True, 0.5] != pytest.approx(sotl[True, 0], rel=1e-4)


@pytest.mark.parametrize("case", ["optional-closure", "last-batch-of-one"], ids=["built-in network", "own network"])
def test_torchs_lbfgs_trains(case, tmp_path):
    sweep = (CASES / case / "sweep.yaml").read_text().partition("grid:")[0].replace("65", "64")
    (tmp_path / "sweep.yaml").write_text(sweep.replace("parts.py", str(CASES / case / "parts.py")))
    sotl_of(tmp_path, tmp_path / "store", "optimizer=torch.optim:LBFGS", "batch_size=64", "measures=[sotl]")
    losses = pd.read_parquet(tmp_path / "store" / "curves").loss
    assert pd.read_parquet(tmp_path / "store" / "runs").train_loss[0] < losses[0] / 2


@pytest.mark.parametrize(
    ("case", "only"), [("reentrant-checkpoint", []), ("squeeze", []), ("last-batch-of-one", ["batch_size=20"])]
)
def test_a_network_that_can_take_all_of_its_batches_trains_and_is_measured(case, only, tmp_path):
    ((_, sotl),) = sotl_of(case, tmp_path / "store", only=only)
    measures = pd.read_parquet(tmp_path / "store" / "measures").set_index("measure").value
    assert sotl > 0 and measures["final_grad_variance"] > 0


@pytest.mark.parametrize("command", [["train"], ["launch"], ["launch", "--dry-run"]], ids=" ".join)
@pytest.mark.parametrize(
    ("case", "flags", "words"),
    [
        ("aux-logits", [], ["in training mode", "returns tuple; make it return only the logits"]),
        ("last-batch-of-one", [], ["65 examples leave at batch_size 32", "layer '2' (BatchNorm1d)", "`batch_size`"]),
        ("squeeze", ["--set", "train_size=65"], ["last batch of 1", "gives (10,); make it give (1, 10)"]),
    ],
)
def test_one_that_cannot_is_refused_before_any_run(case, flags, words, command, tmp_path, capsys):
    with pytest.raises(SystemExit) as ended:
        main([*command, str(CASES / case / "sweep.yaml"), "--store", str(tmp_path / "store"), *flags])
    said = capsys.readouterr().err
    assert ended.value.code == 2 and not (tmp_path / "store").exists()
    assert said.startswith("Error: The network parts.py:net fails") and all(word in said for word in words)

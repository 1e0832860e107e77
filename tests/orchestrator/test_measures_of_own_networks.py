"""Networks that people bring, from the sweep file to the stored measures."""

from pathlib import Path

import pandas as pd
import pytest

from gensweep.orchestrator.jobs.job import make_job
from gensweep.orchestrator.jobs.plan import make_plan
from gensweep.worker.run import execute

CASES = Path(__file__).parent / "networks"


def stored(sweep, store, *changes):
    """Each run's note, and its measures by name, in the sweep's order."""
    job = make_job(str(sweep), str(store), changes)
    job.store.create()
    for run in make_plan(job).missing:
        execute(run, job.options)
    notes = pd.read_parquet(store / "runs").set_index("run_id").note.fillna("")
    measures = pd.read_parquet(store / "measures").set_index(["run_id", "measure"])
    return [(notes[run.run_id], measures.loc[run.run_id]) for run in job.selected]


def test_batch_statistics_give_the_batchs_gradient_a_null_and_a_note(tmp_path):
    (no_note, tracked), (note, untracked) = stored(CASES / "batch-statistics" / "sweep.yaml", tmp_path / "store")
    for measures in (tracked, untracked):
        assert measures.value["implicit_regulariser"] == pytest.approx(measures.value["plain"], rel=1e-3)
    assert tracked.value["final_grad_variance"] > 0 and not no_note
    assert "depends on its batch" in untracked.reason["final_grad_variance"] and "evaluation batch" in note


def test_an_unused_layer_changes_no_value(tmp_path):
    (_, without), (note, spare) = stored(CASES / "unused-layer" / "sweep.yaml", tmp_path / "store")
    assert spare.value.to_dict() == without.value.to_dict()
    assert spare.value["vc_bound"] == 2 * (65 * 16 + 17 * 10) and "old_head.weight" in note


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        (
            "reentrant-checkpoint",
            "from torch.utils.checkpoint import checkpoint",
            "checkpoint = lambda f, x, **_: f(x)",
        ),
        ("squeeze", "squeeze()", "flatten(1)"),
    ],
    ids=["checkpoint", "squeeze"],
)
def test_every_measure_is_that_of_the_same_network_written_plainly(case, old, new, tmp_path):
    code = (CASES / case / "parts.py").read_text()
    assert old in code
    (tmp_path / "parts.py").write_text(code.replace(old, new))
    (tmp_path / "sweep.yaml").write_text((CASES / case / "sweep.yaml").read_text())
    changes = ("measures=[all]", "noise_draws=2", "ascent_steps=2", "pair_examples=8", "max_epochs=30")
    ((_, found),) = stored(CASES / case / "sweep.yaml", tmp_path / "found", *changes)
    ((_, expected),) = stored(tmp_path / "sweep.yaml", tmp_path / "expected", *changes)
    if case == "reentrant-checkpoint":  # through which torch has no second derivative
        of_hessian = ["hessian_top_eigenvalue", "hessian_trace"]
        assert found.reason[of_hessian].str.contains("use_reentrant").all()
        expected = expected.drop(of_hessian)
    assert found.value.dropna().to_dict() == pytest.approx(expected.value.dropna().to_dict(), rel=1e-3)
    assert found.value[["final_grad_variance", "epsilon_sharpness", "log_l2_path_capacity"]].notna().all()

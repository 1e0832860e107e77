"""`gensweep measure` and `gensweep measures`, as a user types them."""

import re
import shlex
import shutil

import pandas as pd
import pytest

import gensweep
from gensweep.errors import InputError
from gensweep.orchestrator.commands.list_measures import markdown
from gensweep.orchestrator.commands.measure import make_measure_job, with_finished_runs
from tests.orchestrator.lab import ROOT, results, snapshot

MEASURE = "def last_loss(run, scale=1):\n    return scale * run.losses[-1]\n"


@pytest.mark.slow
def test_measuring_afterwards_gives_what_training_does_and_changes_nothing_else(finished):
    lab, weights = finished, snapshot(finished.store / "weights")
    before = pd.read_parquet(lab.store / "measures")
    (lab.folder / "mine.py").write_text(MEASURE)
    words = [
        "measure",
        lab.store,
        "all",
        "mine.py:last_loss",
        "--set",
        "noise_draws=4",
        "--set",
        "last_loss.scale=[1,2]",
    ]
    assert "1 of 1 run done" in lab.run(*words, "--no-ray", "--only", "lr=0.02")
    assert "1 done, 2 to go" in lab.run(*words, "--no-ray")
    assert not lab.epochs_begun() and snapshot(lab.store / "weights") == weights
    assert len(before.merge(pd.read_parquet(lab.store / "measures"))) == len(before) == 21
    table = pd.read_csv(lab.store / "report" / "runs.csv")
    assert (2 * table["last_loss[scale=1]"]).tolist() == pytest.approx(table["last_loss[scale=2]"].tolist())

    chosen = ["--set", "measures=[all,mine.py:last_loss]", "--set", "last_loss.scale=[1,2]"]
    lab.run("train", "tiny.yaml", *chosen, "--store", "at-once")
    assert results(lab.store) == results(lab.folder / "at-once")


@pytest.mark.slow
def test_the_command_that_the_report_gives_completes_measures_under_their_settings(finished):
    lab, settings = finished, ["ema_gamma=0.5", "last_loss.scale=[1e-5,2]", "noise_draws=3"]
    (lab.folder / "mine.py").write_text(MEASURE)
    names = ["tse_ema", "pac_bayes_sharpness", "mine.py:last_loss"]
    changes = [word for each in settings for word in ("--set", each)]
    lab.run("measure", lab.store, *names, *changes, "--only", "lr=0.01,0.02", "--no-ray")
    before = pd.read_csv(lab.store / "report/runs.csv")
    [advice] = [line for line in gensweep.evaluate(gensweep.load(lab.store)).summary if "completes it" in line]
    lab.run(*shlex.split(advice.split("`")[1].replace("FILE.py", "mine.py"))[1:], "--no-ray")
    after = pd.read_csv(lab.store / "report/runs.csv")
    assert list(after) == list(before)
    assert before.filter(like="[").isna().any().sum() >= 4 and after.filter(like="[").notna().all(axis=None)


@pytest.mark.parametrize(
    ("names", "changes", "cause"),
    [
        (["margn"], [], "did you mean margin"),
        (["margin"], ["lr=0.1"], "only a measure's settings"),
        (["margin"], ["margin.x=1"], "no key 'margin.x'"),
        (["margin"], [], "has no weights"),
    ],
)
def test_what_cannot_be_measured_is_refused(finished, names, changes, cause):
    shutil.rmtree(finished.store / "weights")
    with pytest.raises(InputError, match=cause):
        with_finished_runs(make_measure_job(names, str(finished.store), changes=changes))


@pytest.mark.slow
def test_the_manuals_example_ranks_a_measure_of_ones_own(lab):
    page, example = (ROOT / "docs/extending.md").read_text(), ROOT / "examples/resnet18"
    assert (example / "sweep.yaml").read_text() in page
    assert all(part.strip() in page for part in (example / "parts.py").read_text().split("\n\n\n")[1:])
    parts = shutil.copytree(example, lab.folder / "examples/resnet18") / "parts.py"
    launch, measure = (shlex.split(line)[1:] for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines())

    whole = parts.read_text()
    parts.write_text(whole.partition("def output_entropy")[0])  # the measure is written later
    assert launch[0] == "launch"  # here without Ray, and shorter; test_cluster.py takes a user's parts through Ray
    lab.run("train", *launch[1:], "--only", "lr=0.01,0.03", "--set", "max_epochs=1", "--set", "train_size=32")
    parts.write_text(whole)
    assert "Left out: 2 runs" in lab.run(*measure, "--no-ray")
    assert len(lab.epochs_begun()) == 4
    report = lab.folder / "runs/resnet18/report"
    ranked = pd.read_csv(report / "statistics.csv").set_index("measure")
    assert ranked.runs["output_entropy"] == 4 and ranked.tau_gap[["output_entropy", "sotl"]].notna().all()
    assert "output_entropy" in (report / "report.html").read_text()


def test_the_manuals_table_is_the_commands():
    assert markdown() in (ROOT / "docs/measures.md").read_text()

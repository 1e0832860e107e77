"""A launch whose runs missed their milestone ends with a command, and that command does what the launch said."""

import json
import shlex
from dataclasses import replace

import pandas as pd
import pytest

from gensweep.orchestrator.cli import main
from gensweep.orchestrator.commands.more_epochs import offer_more_epochs
from gensweep.orchestrator.jobs.job import make_job
from gensweep.worker.store.survey import RunState

BASE = "base: {dataset: digits, model: mlp, width: 2, depth: 1, batch_size: 256, measures: [sotl], max_epochs: 2}\n"
LISTED = "runs: [{lr: 0.1}, {lr: 0.2, max_epochs: 3}]"
DIFFERING = "groups: {a: {}, b: {lr: 0.1, max_epochs: 3}, c: {lr: 0.2, max_epochs: 50, milestone: 0}}"


def offered(tmp_path, text, words, changes=(), only=()):
    """The lines for a sweep all of whose runs used up their epochs."""
    (tmp_path / "s.yaml").write_text(BASE + text)
    job = replace(make_job("s.yaml", "it's here", changes, only), command=shlex.join(["gensweep", "train", *words]))
    return list(offer_more_epochs(job, {run_id: RunState(row={"state": "max_epochs"}) for run_id in job.runs}))


def planned(command, capsys):
    _, name, *words = shlex.split(command)
    with pytest.raises(SystemExit, match="0"):
        main([name, "--dry-run", "--json", *words])
    return [(run["group"], run["lr"], run["max_epochs"]) for run in json.loads(capsys.readouterr().out)]


@pytest.fixture(autouse=True)
def _in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "words", "changes", "only", "runs"),
    [
        ("", ["--set", " max_epochs =5", "s.yaml"], ["max_epochs=5"], [], [("all", 0.01, 10)]),
        ("", ["--set=max_epochs=5", "--set=lr=1", "--", "s.yaml"], ["max_epochs=5", "lr=1"], [], [("all", 1, 10)]),
        ("grid: {max_epochs: [2, 3]}", ["s.yaml"], [], [], [("all", 0.01, 4), ("all", 0.01, 6)]),
        ("grid: {max_epochs: [2, 4]}", ["s.yaml", "--only=max_epochs=4"], [], ["max_epochs=4"], [("all", 0.01, 8)]),
        (DIFFERING, ["s.yaml"], [], [], [("a", 0.01, 50), ("b", 0.1, 50), ("c", 0.2, 50)]),
        (DIFFERING.replace("50", "4"), ["s.yaml", "--only", "max_epochs=3"], [], ["max_epochs=3"], [("b", 0.1, 6)]),
        ("", ["s.yaml", "--set", "max_epochs=6e5"], ["max_epochs=6e5"], [], [("all", 0.01, 1_000_000)]),
        (LISTED, ["s.yaml"], [], [], [("all", 0.1, 6), ("all", 0.2, 6)]),
    ],
)
def test_the_command_raises_every_run_that_was_chosen(tmp_path, capsys, text, words, changes, only, runs):
    command = offered(tmp_path, text, ["--store", "it's here", *words], changes, only)[-1]
    assert "it's here" in shlex.split(command)
    assert planned(command, capsys) == runs


def test_a_run_that_was_chosen_by_its_id_is_chosen_by_its_new_one(tmp_path, capsys):
    (tmp_path / "s.yaml").write_text(BASE + "grid: {lr: [0.1, 0.2]}")
    only = f"run_id={make_job('s.yaml').selected[1].run_id}"
    command = offered(tmp_path, "grid: {lr: [0.1, 0.2]}", ["s.yaml", "--only", only], only=[only])[-1]
    assert planned(command, capsys) == [("all", 0.2, 4)]


def test_nothing_is_offered_where_more_epochs_cannot_help(tmp_path):
    assert offered(tmp_path, "", ["s.yaml"], ["milestone=0"]) == []
    assert offered(tmp_path, "", ["s.yaml"], ["max_epochs=1e6"]) == ["1 run missed its milestone."]
    assert "max_epochs=4" in offered(tmp_path, "", ["s.yaml"], ["milestone=0", "stop_on=error"])[-1]


@pytest.mark.slow
def test_the_printed_command_trains_what_was_said(lab):
    groups = "groups: {plain: {momentum: 0.9}, easy: {milestone: 9}, cosine: {schedule: cosine}}"
    (lab.folder / "s.yaml").write_text(BASE + groups)
    outcome = lab.run("train", "s.yaml", "--store", "it's here").split("2 runs missed their milestone.")[1]
    command = outcome.splitlines()[-1]
    assert all(f"1 run would {what}" in outcome for what in ("go on", "start over, because", "need no training"))
    words = shlex.split(command)[3:]  # after `python -m gensweep`
    assert [run["reused_epochs"] for run in json.loads(lab.run(*words, "--dry-run", "--json"))] == [2, 1, 0]
    plan, before = lab.run(*words, "--dry-run"), len(lab.epochs_begun())
    assert "at most 6 epochs" in plan and "timings of 2 runs" in plan
    output = lab.run(*words)
    for line in "Reused: 3 epochs of earlier runs, by 2 runs, of which 1 will train no", "1 run must start over, bec":
        assert line in plan and line in output
    assert "plain: goes on after epoch 2 of an earlier run" in output and "easy: takes over the 1 epoch" in output
    assert len(lab.epochs_begun()) - before == 6
    assert sorted(pd.read_parquet(lab.folder / "it's here" / "runs").epochs) == [1, 1, 2, 2, 4, 4]
    assert output.endswith("--set max_epochs=8\n") and output.splitlines()[-1].count("--set") == 1


def test_more_epochs_keep_the_draws_of_the_other_axes(tmp_path):
    text = "grid: {max_epochs: {uniform: [2, 9]}, momentum: {uniform: [0, 0.9]}, width: {uniform: [2, 9]}}\nsamples: 4"
    *_, command = offered(tmp_path, text, ["s.yaml"])
    before, after = (make_job("s.yaml", changes=changes).selected for changes in ([], shlex.split(command)[-1:]))
    longest = 2 * max(run.config.max_epochs for run in before)
    assert [run.config for run in after] == [replace(run.config, max_epochs=longest) for run in before]


def test_no_command_is_offered_that_would_undo_an_exclusion(tmp_path):
    lines = offered(tmp_path, "grid: {max_epochs: [2, 3], lr: [1, 2]}\nexclude: [{max_epochs: 3, lr: 2}]", ["s.yaml"])
    assert "in `exclude`" in lines[-1] and "--set" not in " ".join(lines)

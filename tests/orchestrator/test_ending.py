"""A sweep ends with its finding on one screen, and the demo has a finding."""

import pandas as pd
import pytest

from gensweep.orchestrator.commands.summary import on_one_screen
from gensweep.orchestrator.sweep import load_sweep


def last_screen(output):
    """From the blank line before the finding, as a terminal of 80 columns wraps it."""
    lines = output.splitlines()
    return [line[start : start + 80] for line in lines[lines.index("") :] for start in range(0, len(line) or 1, 80)]


def test_the_fullest_screen_that_leaves_room_for_the_closing_lines_is_shown():
    screens = ["\n".join([name] * height) for name, height in (("full", 23), ("short", 16), ("least", 4))]
    assert on_one_screen(screens, "done", 80) == f"{screens[0]}\ndone"
    assert on_one_screen(screens, "done\n" + "x" * 7 * 80, 80).startswith("short")
    assert on_one_screen(screens, "done\n" + "x" * 7 * 80, 79).startswith("least")
    assert on_one_screen(screens, "traceback\n" * 30, 80).startswith("least")
    assert on_one_screen([], "done", 80) == "done"


@pytest.mark.slow
def test_launch_train_and_the_last_shard_end_alike_and_only_report_and_measure_print_tables(lab):
    outputs = [
        lab.run("train", "tiny.yaml", "--shard", "0/1"),
        *(lab.run(how, "tiny.yaml") for how in ("train", "launch")),
    ]
    first, *others = map(last_screen, outputs)
    assert others == [first, first] and first[-1] == "3 of 3 runs done."
    assert first[1].startswith("No finding.") and f"{lab.store}/report/report.html" in "".join(first)
    assert not any("granulated" in output for output in outputs)
    assert "granulated" in lab.run("report", lab.store)
    assert "\nmargin " in lab.run("measure", lab.store, "margin", "--no-ray")


@pytest.mark.slow
def test_the_demo_finds_the_same_under_a_seed_that_it_was_not_designed_on(lab):
    screen = last_screen(lab.run("train", "demo", "--set", "seeds=[7]"))
    assert len(screen) <= 24 and "72 of 72 runs done." in screen
    words = " ".join(screen)
    names, _, rest = words.partition("predict the generalisation gap beyond chance")
    assert "pacbayes_init" in names and "winner" in rest and "clearly ahead" not in rest
    assert "not shown to know more than the hyper-parameters" in words and "the final gap from epoch 24 on" in words
    assert "too small to judge" in words and all(run.group in words for run in load_sweep("demo").runs)

    report = lab.folder / "runs/demo/report"
    study = pd.read_csv(report / "runs.csv").query("group == 'noisy_labels'")
    assert study.gap.max() - study.gap.min() > 0.3
    for measure, sign in ("pacbayes_init", 1), ("laplace_evidence", -1):
        [shown] = [float(line.split()[1]) for line in screen if line.startswith(f"{measure}  ")]
        tau = study[measure].corr(study.gap, method="kendall")  # τ-b, which a few tied gaps make a little larger
        assert shown == pytest.approx(tau, abs=0.015) and sign * tau > 0.5
    assert "Use pacbayes_init" in (page := (report / "report.html").read_text()) or "Use laplace_evidence" in page
    assert "of the 7 groups" not in page and "Of the thesis" not in page

"""The screen that a sweep ends with, and groups that are too small to judge, on tables whose answers are planted."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import gensweep
from gensweep.analysis.findings.small_groups import too_small
from gensweep.analysis.output.last_screen import last_screens
from gensweep.analysis.sources.location import locate
from tests.analysis import through_time
from tests.analysis.many_measures import BEST, LONG, SPACED, few, many


def runs(group="all", rates=6, widths=5, seed=0, **measures):
    """The gap follows lr, and something of each run's own. A measure is the gap plus so much noise."""
    random = np.random.default_rng(seed)
    lr, width = (axis.ravel() for axis in np.meshgrid(np.arange(rates), np.arange(widths)))
    gap = lr + random.normal(size=len(lr))
    values = {name: gap + noise * random.normal(size=len(lr)) for name, noise in measures.items()}
    return pd.DataFrame({"group": group, "lr": lr, "width": width, "gap": 0.2 + gap / 100, **values})


def evaluate(*tables):
    table = pd.concat(tables, ignore_index=True)
    measures = list(table.columns.difference(["group", "lr", "width", "seed", "gap"]))
    return gensweep.evaluate(table, hparams=["lr", "width"], measures=measures)


def screens(findings, width=80):
    return last_screens(findings._study, findings, locate("runs/a b"), locate("runs/a b/report"), width)


def said(findings):
    return " ".join(screens(findings)[0].split())


def rows(findings):
    """The table's lines below its first rule, in words."""
    lines = screens(findings)[0].partition("─\n")[2].partition("\nKendall")[0].splitlines()
    return [line.split() for line in lines if "─" not in line]


@cache
def beside_tiny_groups():
    """In each tiny group `second` has τ = 1 and `first` has −1, which would make `second` the best over all groups."""
    tiny = [runs(f"tiny{n}", 2, 1, n, second=0).assign(first=lambda table: -table.gap) for n in range(3)]
    return evaluate(*tiny, runs("large", first=0.3, second=2))


def test_the_measures_that_predict_are_named_with_their_tau_and_interval():
    table = runs(sharp=0.3, vague=2, noise=1000)
    findings = evaluate(table)
    assert "Of 3 measures, sharp and vague predict the generalisation gap beyond chance" in said(findings)
    assert "sharp knows more than the hyper-parameters (lr and width)" in said(findings)
    assert [row[0] for row in rows(findings)] == ["sharp", "vague", "all"] and "may be as good" not in findings.summary[
        0
    ]
    row = findings.statistics.set_index("measure").loc["sharp"]
    tau = kendalltau(table.sharp, table.gap).statistic
    assert rows(findings)[0][1:] == [f"{tau:.2f}", f"[{row.tau_gap_low:.2f},{row.tau_gap_high:.2f}]"]
    assert screens(findings)[0].endswith("runs/a b/report/report.html\nEvery table: gensweep report 'runs/a b'")


def test_even_a_clear_lead_makes_a_winner_only_with_several_seeds():
    first, second = (runs(seed=seed, sharp=0.3, vague=2).assign(seed=seed) for seed in (0, 1))
    assert "Naming a winner takes more than one seed." in said(evaluate(first))
    assert "sharp is clearly ahead of vague." in said(evaluate(first, second))


def test_near_equal_measures_get_no_winner():
    words = said(findings := evaluate(runs(one=0.5, other=0.5, vague=2.5)))
    assert findings.summary[0].endswith(("But one may be as good.", "But other may be as good."))
    assert {row[0] for row in rows(findings)[:2]} == {"one", "other"}
    assert "There is no clear winner." in words


def test_a_measure_that_follows_a_hyper_parameter_is_not_said_to_know_more():
    table = runs(noise=1000)
    words = said(evaluate(table.assign(echo=table.lr + table.noise / 2000)))
    assert "only echo predicts" in words and "It is not shown to know more than the hyper-parameters" in words


def test_a_measure_that_sees_the_test_set_is_passed_over():
    words = said(evaluate(runs(test_margin=0.1, vague=1, noise=1000)))
    assert "Of 2 measures that need no test set, only vague" in words and "test_margin" not in words


def test_a_study_without_a_finding_says_so_and_has_no_table():
    findings = evaluate(runs(noise=1000, static=1000))
    assert said(findings).startswith("No measure ranks the gap better than chance")
    assert "configurations" in said(findings) and not rows(findings)
    assert said(evaluate(runs(rates=2, widths=2, exact=0))).startswith("No finding. The study is too small to judge")


def test_a_group_without_results_is_not_called_too_small():
    words = said(evaluate(runs("begun", 2, 1, exact=0), runs("unbegun", exact=0).assign(gap=np.nan)))
    assert words.startswith("No finding. The group begun is too small") and "unbegun" not in words


def test_it_says_from_which_epoch_a_measure_predicts():
    assert "margin already predicts the final gap from epoch 4 on" in said(gensweep.evaluate(through_time.runs()))


def test_many_groups_get_a_row_each_up_to_six():
    findings = evaluate(*(runs(f"g{n}", 6, 2, n, sharp=0.05, noise=1000) for n in range(8)))
    assert said(findings).startswith("Use sharp") and "all 8 groups" in said(findings)
    taus = findings.statistics.query("measure == 'sharp'").set_index("group").tau_gap
    assert [row[1:3] for row in rows(findings)] == [["sharp", f"{tau:.2f}"] for tau in taus.nlargest(6)]
    assert all(f"{taus[row[0].rstrip(':')]:.2f}" == row[2] for row in rows(findings))


def test_tiny_groups_stay_in_sight_but_neither_choose_nor_dilute_the_finding():
    findings = beside_tiny_groups()
    small = "The groups tiny0, tiny1 and tiny2 are too small to judge: with 2 runs each, no measure could beat chance."
    assert findings.statistics.query("group == 'large'").beats_chance.all()
    assert "first and second predict the generalisation gap" in said(findings)
    assert "30 runs of the group large" in said(findings)
    assert findings.summary[0].startswith("Use first: in large it is the best of the 2 measures")
    assert small in said(findings) and [each for each in findings.summary if "tiny" in each] == [small]
    heat_map = findings.figures["heat-map-tau_gap"].axes[0]
    assert [label.get_text() for label in heat_map.get_xticklabels()] == ["large"]


@pytest.mark.parametrize(("size", "measures"), [(4, 1), (5, 2), (5, 4), (6, 4)])
def test_a_group_is_too_small_just_when_a_perfect_measure_is_within_chance(size, measures):
    findings = evaluate(runs(rates=size, widths=1, **{f"exact{n}": 0 for n in range(measures)}))
    unlucky = findings.statistics.assign(beats_chance=False)
    assert bool(too_small(unlucky, findings._study)) != findings.statistics.beats_chance.all()


@pytest.mark.parametrize("width", [80, 48, 30])
def test_long_names_are_whole_and_only_they_and_the_paths_pass_the_edge(width):
    renamed = few().statistics.assign(beats_chance=True)
    screen = screens(replace(few(), statistics=renamed), width)[0]
    assert all(name in screen for name in (BEST, LONG, SPACED))
    too_long = {line.strip(" ,.") for line in screen.splitlines()[:-2] if len(line) > width}
    assert too_long <= {LONG, SPACED, BEST}


def test_shorter_forms_keep_the_finding_the_warnings_and_the_report():
    findings = many()
    warned = replace(findings, _study=replace(findings._study, warnings=["Not independent."]))
    heights = [len(screen.splitlines()) for screen in screens(warned)]
    assert heights == sorted(heights, reverse=True) and heights[0] < 24 and heights[-1] <= 6
    assert all(BEST in each and "1 warning above" in each and "report.html" in each for each in screens(warned))

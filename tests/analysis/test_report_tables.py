"""The compact and the full table, in each format."""

import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import gensweep
from gensweep.analysis.output.tables.compact import compact_table
from gensweep.analysis.output.tables.latex_compact import to_compact_latex
from gensweep.analysis.output.tables.markdown import to_markdown
from gensweep.analysis.output.tables.scores import footnotes, group_table
from tests.analysis.many_measures import BEST, FALLING, FILLERS, LONG, SPACED, few, many, runs

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex")


def compact(findings):
    return compact_table("compact", findings._study, findings._study.groups[0], findings)


def texts(rows):
    return [[cell.text for cell in row] for row in rows]


def test_the_compact_table_is_sorted_with_each_columns_best_in_bold():
    findings = replace(few(), ceilings=pd.DataFrame({"group": ["all"], "ceiling": [0.912]}))
    table, scores = compact(findings), findings.statistics.set_index("measure")
    assert table.header == ["measure", "τ", "95% interval", "granulated τ", "least NCMI", "partial ρ"]
    assert [row[0] for row in texts(table.rows)] == list(scores.tau_gap.abs().sort_values(ascending=False).index)
    best = scores.loc[BEST]
    numbers = [f"{best[name]:.2f}" for name in ("tau_gap", "granulated_tau", "ncmi_min")]
    assert [cell.text for cell in table.rows[0] if cell.bold] == [BEST, *numbers]
    assert [row[0].text for row in table.rows if row[-1].bold] == [LONG]
    together = findings.baselines.iloc[0]
    interval = f"[{together.tau_hparams_low:.2f}, {together.tau_hparams_high:.2f}]"
    assert texts(table.foot) == [
        ["all hyper-parameters", f"{together.tau_hparams:.2f}", interval, "", "", ""],
        ["ceiling", "0.91", "", "", "", ""],
    ]
    assert f"<strong>{BEST}</strong>" in MarkdownIt().enable("table").render(to_markdown(table))
    assert rf"\textbf{{--{-best.tau_gap:.2f}}}" in to_compact_latex(table)


def test_a_dagger_marks_what_is_within_chance_and_nothing_there_is_bold():
    statistics = few().statistics.assign(granulated_tau_p_adjusted=0.051, ncmi_min_p_adjusted=0.05)
    table = compact(replace(few(), statistics=statistics))
    assert all(row[3].text.endswith("†") and not row[3].bold for row in table.rows)
    assert not any(row[4].text.endswith("†") for row in table.rows)
    assert "† marks a number within chance." in table.sentence
    assert "The rows below the measures are not tested" in table.sentence


def test_of_many_measures_the_best_are_shown_and_the_one_that_adds_most():
    table = compact(many())
    assert [row[0] for row in texts(table.rows)] == [BEST, FALLING, *FILLERS[:10], LONG]
    assert "Left out: 67 of 80 measures." in table.sentence


def test_near_copies_are_left_out_first_and_only_if_measures_must_be():
    statistics = many().statistics
    statistics.loc[statistics.measure.isin([FALLING, *FILLERS[:2]]), "near_copy_of"] = BEST
    table = compact(replace(many(), statistics=statistics))
    assert [row[0] for row in texts(table.rows)] == [BEST, *FILLERS[2:13], LONG]
    assert "Left out: 67 of 80 measures, including 3 near copies of better ones." in table.sentence
    assert texts(compact(replace(few(), statistics=statistics[:4])).rows)[1][0] == FALLING


def test_the_recommended_measure_is_shown_where_it_is_weak():
    here, (group,) = many().statistics, few()._study.groups
    elsewhere = [here[here.measure == FILLERS[50]].assign(group=name, beats_chance=True) for name in "ab"]
    study = replace(few()._study, groups=[group, *(replace(group, name=name) for name in "ab")])
    table = compact_table(
        "compact", study, group, replace(many(), statistics=pd.concat([here, *elsewhere], ignore_index=True))
    )
    assert FILLERS[50] in [row[0] for row in texts(table.rows)]
    assert "each column's best and the recommended measure." in table.sentence


def test_a_compact_tables_notes_are_only_about_its_own_numbers():
    statistics = gensweep.evaluate(runs()[["lr", "width", "gap"]].assign(norm=runs().width ** 2)).statistics
    full, brief = (" ".join(footnotes(statistics, is_compact=each)) for each in (False, True))
    for phrase in ("sign error", "interval of least NCMI"):
        assert phrase in full and phrase not in brief
    assert "0 given width" in brief and "interval" not in brief and "ncmi_m" not in full


def test_the_caption_names_what_partial_rho_is_beyond_and_a_row_its_fewer_runs():
    statistics = few().statistics.assign(beyond="train_loss,epochs")
    statistics.loc[statistics.measure == FALLING, "runs"] = 20
    table = compact(replace(few(), statistics=statistics))
    assert "Partial ρ is beyond the hyper-parameters and train_loss, epochs." in table.sentence
    assert [row[0] for row in texts(table.rows[:2])] == [BEST, f"{FALLING} [n = 20]"]


def test_a_measure_that_sees_the_test_set_is_marked_and_never_the_best():
    table = compact(gensweep.evaluate(runs()[["lr", "gap", FALLING]].assign(sign_stiffness_test_test=runs().gap)))
    assert [(row[0].text, row[0].bold) for row in table.rows] == [
        ("sign_stiffness_test_test [test]", False),
        (FALLING, True),
    ]
    assert "[test] marks" in table.sentence


def test_the_full_table_is_sorted_but_its_csv_is_not():
    table = group_table("full", "all", few().statistics, few().rivals)
    assert [row[0] for row in texts(table.rows[:2] + table.foot)] == [BEST, FALLING, "lr (rival)", "width (rival)"]
    assert list(table.values.measure) == [SPACED, LONG, FALLING, BEST, "lr", "width"]
    assert "partial ρ" in table.header


def test_a_footnote_on_most_measures_names_the_others():
    statistics = many().statistics.assign(reason="ncmi: biased", tau_tse_ema=None)
    statistics.loc[statistics.measure == BEST, "reason"] = "partial_rho: too few runs"
    assert list(footnotes(statistics)) == [f"partial ρ of {BEST}: too few runs.", f"NCMI of all but {BEST}: biased."]


def test_no_table_repeats_a_heading_or_puts_a_number_in_parentheses(awkward_report):
    tables = [path.read_text() for path in awkward_report.glob("tables/*.md")]
    assert any("†" in table for table in tables)
    for table in tables:
        headings = table.splitlines()[2].split(" | ")
        assert len(set(headings)) == len(headings)
        assert not re.search(r"\(-?[\d.]+\)", table)


def compiled(folder, body, layout):
    (folder / "page.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs,graphicx}}{layout}"
        rf"\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=folder, input=b"", capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-1000:]
    return log


@needs_latex
@pytest.mark.parametrize("column", [3.3, 3.03])
def test_compact_tables_and_a_figure_fit_one_column_of_a_page(awkward_report, tmp_path, column):
    unbroken = many().statistics.replace({"measure": {FILLERS[0]: "W" * 30, FILLERS[1]: "x[temperature=0.25]"}})
    (tmp_path / "many.tex").write_text(to_compact_latex(compact(replace(many(), statistics=unbroken))))
    shutil.copy(awkward_report / "tables/compact-up.tex", tmp_path)
    shutil.copy(awkward_report / "figures/intervals-up.pdf", tmp_path)
    body = (
        r"\begin{table}\caption{Many}\input{many}\end{table}\begin{table}\centering\input{compact-up}\end{table}"
        r"\begin{figure}\includegraphics[width=\linewidth]{intervals-up.pdf}\end{figure} Text."
    )
    log = compiled(tmp_path, body, rf"\textwidth={2 * column + 0.25}in\columnsep=0.25in")
    assert "Overfull" not in log and "Float too large" not in log

"""The report in a terminal, and the findings in a notebook."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from rich.console import Console

import gensweep
from gensweep.analysis.output.appendix import Appendix
from gensweep.analysis.output.terminal import show
from gensweep.analysis.sources.location import locate
from tests.analysis import awkward
from tests.analysis.many_measures import BEST, FALLING, LONG, SPACED, few, many, runs


def screen(findings, width=80):
    file = io.StringIO()
    show(findings._study, findings, Appendix(), locate("/out"), Console(file=file, width=width, color_system=None))
    return file.getvalue()


@pytest.mark.parametrize("width", [80, 60, 48, 30])
def test_no_name_is_broken_and_no_number_is_cut(width):
    sentences = [f"{'word ' * count}{LONG}, and {SPACED}." for count in range(12)]
    shown = screen(replace(few(), summary=sentences), width)
    summary = shown.partition("\nFindings\n")[2]
    assert summary.count(LONG) == summary.count(SPACED) == 12
    assert {line.strip(" -,.;") for line in shown.splitlines() if len(line) > width} <= {LONG, SPACED, BEST}
    table = shown.partition("36 of 36 runs")[2].partition("τ is against the gap")[0]
    for row in few().statistics.itertuples():
        cells = " ".join(re.findall(rf"{row.measure}\n? +(.*)", table)).replace("†", "").split()
        numbers = [f"{value:z.2f}" for value in (row.tau_gap, row.granulated_tau, row.ncmi_min, row.partial_rho)]
        assert cells == [numbers[0], f"[{row.tau_gap_low:z.2f},{row.tau_gap_high:z.2f}]", *numbers[1:]]


def test_many_measures_give_a_short_table_and_the_findings_come_last():
    shown = screen(replace(many(), summary=["The point."]))
    assert shown.index(f"\n{BEST} ") < shown.index(f"\n{FALLING} ") < shown.index("\nfiller_00 ")
    assert "And 71 more measures, in report.html and statistics.csv." in shown and "filler_06" not in shown
    assert shown.splitlines()[-5:-1] == ["Findings", "- The point.", "", "Wrote /out/report.html"]


def test_tau_with_tse_ema_is_shown_only_with_the_thesis(tmp_path, report):
    runs()[["lr", "width", "gap", FALLING]].assign(tse_ema=-runs()[FALLING]).to_csv(tmp_path / "t.csv")
    assert "τ with" not in report("t.csv").text
    assert re.search(rf"{FALLING}\n? .* -1.00\n", report("t.csv", "--thesis-tables").screen)


def test_without_tse_ema_the_report_says_why_there_are_no_verdicts(tmp_path, report):
    runs()[["lr", "gap", FALLING]].to_csv(tmp_path / "t.csv")
    assert "they need the measure tse_ema" in report("t.csv", "--thesis-tables").text


def test_a_notebook_shows_the_summary_and_the_tables_as_text():
    table = awkward.runs().filter(regex=r"^(?!.*@\d)")
    findings = gensweep.evaluate(table, hparams=awkward.HPARAMS, measures=awkward.OPTIONS.measures)
    page = ElementTree.fromstring(findings._repr_html_())
    assert [item.text for item in page.iter("li")] == findings.summary
    assert len(list(page.iter("table"))) == 2
    names = ["".join(row[0].itertext()) for row in page.iter("tr")]
    assert names[:3] == ["measure", f"{awkward.SIGNAL} [test]", awkward.NOISE]
    assert not {"style", "script", "img"} & {element.tag for element in page.iter()}


def test_a_prompt_shows_the_summary_and_the_fields():
    shown = repr(replace(many(), summary=["The point."])).splitlines()
    assert shown[:2] == ["Findings on 80 measures in 1 group", "- The point."]
    assert shown[2].startswith("Fields: statistics, rivals") and len(shown) <= 4

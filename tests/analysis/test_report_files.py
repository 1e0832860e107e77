import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from gensweep.analysis.data import THESIS_RUNS
from gensweep.analysis.output import progress
from gensweep.analysis.output.tables.csv import to_csv
from gensweep.analysis.reporting import write_report
from tests.analysis import awkward
from tests.analysis.awkward import NOISE, SIGNAL
from tests.analysis.stores import Store, run_id


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_input_gives_the_same_bytes(awkward_report, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")  # matplotlib would date a PDF by it
    write_report(str(awkward_report.parent / "table.csv"), str(tmp_path), Console(file=io.StringIO()), awkward.OPTIONS)
    assert contents(tmp_path) == contents(awkward_report)


def test_groups_get_safe_and_distinct_file_names(awkward_report):
    assert sorted(path.name for path in awkward_report.glob("figures/scatter*.pdf")) == [
        "scatter-up-2.pdf",
        "scatter-up.pdf",
    ]


def test_a_new_report_removes_the_last_ones_files_and_no_others(awkward_report, tmp_path, report):
    out = shutil.copytree(awkward_report, tmp_path / "out")
    mine = [out / "figures/mine.pdf", out / "notes.md", tmp_path / "outside.csv"]
    for path in mine:
        path.write_text("mine")
    with open(out / "gensweep-files.txt", "a") as listing:
        listing.write("../outside.csv\n")
    (out / "figures/scatter-up.pdf").unlink()
    (tmp_path / "t.csv").write_text("gap,norm\n1,2\n2,3\n")
    report("t.csv")
    assert [name for name in contents(out) if "/" in name] == ["figures/mine.pdf"]
    assert all(path.read_text() == "mine" for path in mine)


def test_no_csv_cell_is_a_formula_and_numbers_stay_numbers(awkward_report):
    texts = ["=1+1", " +A1", "-2+3", "@x", "a\r=1", "-0.5", "-1e-3", "a-b"]
    written = to_csv(pd.DataFrame({"=name": texts, "x": -1.5}))
    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["'=name", "x"]
    assert rows == [[text, "-1.5"] for text in ["'=1+1", "' +A1", "'-2+3", "'@x", "a\n=1", "-0.5", "-1e-3", "a-b"]]
    files = [path.read_text().splitlines() for path in awkward_report.rglob("*.csv")]
    cells = {cell for lines in files for row in csv.reader(lines) for cell in row}
    assert {f"'{NOISE}", "'@rate", "'-x", "-1.0"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+", "-x"))]


def test_names_stay_text_in_markdown_and_figures(awkward_report):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    page = ElementTree.fromstring(f"<p>{parser.render((awkward_report / 'tables/statistics-up.md').read_text())}</p>")
    assert [row[0].text for row in page.iter("tr")][1:3] == [SIGNAL, NOISE]
    figure = ElementTree.parse(awkward_report / "figures/heat-map-tau_gap.svg")
    assert {NOISE, *awkward.GROUPS} <= {text.text for text in figure.iterfind(".//{*}text")}


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no pdftotext")
def test_a_pdf_has_a_page_a_hyper_parameter_and_no_mathtext(awkward_report):
    def text(name):
        return subprocess.check_output(["pdftotext", awkward_report / f"figures/{name}.pdf", "-"], text=True)

    assert "<img src=x.png>" in text("heat-map-tau_gap")
    first, second, _ = text("scatter-up").split("\f")
    assert "@rate" in first
    assert "</style>" in second


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex")
def test_every_latex_table_compiles(awkward_report, tmp_path):
    tables = [path.read_text() for path in sorted(awkward_report.glob("tables/*.tex"))]
    assert any(r"b\_c\%" in table for table in tables)
    body = "\n\n".join(tables)
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1000:]


def test_a_stores_page_lists_the_runs_that_went_wrong(tmp_path, command):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    for number, state in enumerate(["converged", "max_epochs", "diverged"]):
        store.add(number, None if state == "diverged" else number / 10, float(number), state=state, lr=number + 1)
    store.plan(3, lr=4)
    store.attempt(3, "0001-00000000", "failed", error="out of <memory>")
    assert command(store.path).exit_code == 0
    page = (store.path / "report/report.html").read_text()
    troubled = page.partition('id="runs"')[2].partition("</table>")[0]
    assert [run_id(number) in troubled for number in range(4)] == [False, True, True, True]
    assert "out of &lt;memory&gt;" in troubled


def test_the_comparison_is_shown_and_saved(tmp_path, command):
    published = pd.read_csv(THESIS_RUNS).head(3)
    published[["group", "lr", "width", "depth", "gap", "final_grad_variance"]].assign(gap=2 * published.gap).to_csv(
        tmp_path / "t.csv", index=False
    )
    screen = " ".join(command("t.csv", "--against", "thesis").output.split())
    assert "control gap 3 0.52 0.26 2.000 1.000" in screen
    runs = pd.read_csv(tmp_path / "report/against_thesis_runs.csv")
    assert runs.gap_published.tolist() == published.gap.tolist()
    assert "against the published values" in (tmp_path / "report/report.html").read_text()
    assert (
        "NCMI rerun interval appendix interval printed"
        in screen.partition("control: beside the thesis's statistics")[2]
    )
    assert pd.read_csv(tmp_path / "report/against_thesis_statistics.csv").printed.tolist() == [0.166, 0.010, 0.030]


@pytest.mark.parametrize(("pause", "log"), [(0, "Work: 1 of 2\n"), (1e9, "")])
def test_a_log_shows_progress_on_long_work_only(monkeypatch, pause, log):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", pause)
    file = io.StringIO()
    with progress.progress(Console(file=file, force_terminal=False), "Work") as advance:
        advance(1, 2)
    assert file.getvalue() == log

"""Tables as people save them give the clean file's numbers, or a refusal with the cause."""

import openpyxl
import pandas as pd
import pytest

from gensweep.analysis import AnalysisError, load
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.reading import read_source
from gensweep.analysis.sources.location import Location, locate
from gensweep.analysis.study import make_study

CLEAN = "group,lr,gap,norm\na,0.01,0.242,1316.887\na,0.001,0.07,-2.5\nb,0.01,0.3,1.234\n"
EXPECTED = pd.DataFrame(
    {"group": list("aab"), "lr": [0.01, 0.001, 0.01], "gap": [0.242, 0.07, 0.3], "norm": [1316.887, -2.5, 1.234]}
)
HEADER, *ROWS = CLEAN.splitlines()
CELLS = [list(EXPECTED), *EXPECTED.to_numpy().tolist()]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return str(tmp_path / "t.csv")

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "t.xlsx")
        return str(tmp_path / "t.xlsx")

    return save


def study_of(address, **options):
    return make_study(read_source(locate(address)), ReportOptions(**options))


def assert_clean(address):
    pd.testing.assert_frame_equal(load(address), EXPECTED, check_exact=True, check_dtype=False)


SAVED_AS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "points for thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1316", "1.316"),
    "commas for thousands": CLEAN.replace("1316.887", '"1,316.887"'),
    "quoted decimal commas": "\n".join(f'"{row}"' for row in CLEAN.replace(",", '","').replace(".", ",").split()),
    "from Windows": "\ufeffsep=,\r\n" + CLEAN.replace("\n", "\r\n"),
    "capitals and spaces": CLEAN.replace(HEADER, " Group ,LR,GAP,norm").replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "a title": "Results, final\nRuns,3,,\n\n" + CLEAN,
    "an index": "\n".join(f"{n or ''},{row}" for n, row in enumerate(CLEAN.split())),
    "percentages": CLEAN.replace("0.242", "24.2%").replace("0.07", "7 %").replace("0.3", "30%"),
    "a true minus": CLEAN.replace("-", "−"),
    "a delimiter after each row": HEADER + "\n" + ",\n".join(ROWS) + ",\n",
    "two files joined": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "a footer": CLEAN + "Mean,,0.204,438.5\nStd,,0.1,700\nExported on Monday\n",
    "a column twice": "\n".join(f"{row},{row.split(',')[2]}" for row in CLEAN.split()),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_text_file_gives_the_clean_numbers(saved, form):
    assert_clean(saved(SAVED_AS[form]))


def test_what_was_skipped_or_respelt_is_said(saved):
    notes = " ".join(study_of(saved("Results\n" + SAVED_AS["points for thousands"])).notes)
    assert "row 1 (above the header)" in notes
    assert "decimal commas: lr, gap, norm" in notes
    assert "thousands separators: norm" in notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("gap;norm\n1;1.234\n2;999\n", "Row 2 of column 'norm' holds '1.234', which may be 1.234 or 1234"),
        ('gap,norm\n1,"1,234"\n2,999\n', "may be 1.234 or 1234"),
        ('gap,norm\n0.1,1.234\n0.2,"0,7"\n', "may be 1.234 or 1234"),
        ("gap;norm\n0,1;1.316.887\n0,2;0.5\n", "several points"),
        ("gap,norm\n10%,1\n0.5,2\n30%,3\n", "Row 3 of column 'gap' holds '0.5', which may be on another scale"),
        ("Title\n\ngap,norm\n0.1,1\n0.2,#DIV/0!\n", "Row 5 of column 'norm' holds '#DIV/0!'"),
        (CLEAN + "Mean,0.007,0.204,438.5\n", "Row 5 .* may be a summary"),
        ("Gap,GAP,norm\n1,2,3\n", "more than one column named 'gap'"),
        ("gap,norm,other\n1,2,3\n1,2\n", "Row 3 .* has 2 cells"),
        ("0.1,2\n0.2,3\n", "no header"),
        ('gap,norm\n1,2\n3,"4\n', "Row 3 .* check its quotes"),
        ("gap,norm,note\n1,2,é\n".encode("cp1252"), "not UTF-8 text, from line 2"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(saved, content, cause):
    with pytest.raises(AnalysisError, match=cause):
        study_of(saved(content))


def test_lists_and_words_that_look_like_something_else_are_kept(saved):
    runs = load(saved('pooling,layers,gap,count\nmax,"64,1",0.1,"1,234"\nmean,"64,10",0.2,999\n'))
    assert runs.pooling.tolist() == ["max", "mean"]
    assert runs.layers.tolist() == ["64,1", "64,10"]
    assert runs["count"].tolist() == [1234, 999]


def test_an_unclear_cell_matters_only_where_it_is_used(saved):
    study = study_of(saved("gap;norm;size\n1;5;1.234\n2;6;999\n"), measures=("norm",))
    assert study.groups[0].measures.norm.tolist() == [5, 6]


def test_a_mean_that_closes_a_section_is_no_run(tmp_path):
    (tmp_path / "t.csv").write_text("lr,gap,norm\nSmall\n1,0.1,5\n2,0.3,7\nMean,0.2,6\nLarge\n3,0.5,9\n")
    assert load(tmp_path / "t.csv").gap.tolist() == [0.1, 0.3, 0.5]


def test_parquet_loses_only_its_index(tmp_path):
    EXPECTED.set_axis([7, 3, 4]).to_parquet(tmp_path / "t.parquet")
    assert_clean(tmp_path / "t.parquet")


def test_a_workbook_with_remarks_a_title_and_merged_labels(workbook):
    assert_clean(workbook(About=[["Made on", 2021]], Runs=[["Results"], [], *CELLS], merge="A4:A5"))


def test_of_several_tables_one_must_be_named(workbook):
    address = workbook(Old=CELLS[:3], New=CELLS)
    with pytest.raises(AnalysisError, match=r"several sheets \('Old', 'New'\)"):
        load(address)
    with pytest.raises(AnalysisError, match="no sheet 'Newer'"):
        load(address + "#Newer")
    assert_clean(address + "#new")


def test_a_formula_without_a_result_is_not_an_empty_cell(workbook):
    with pytest.raises(AnalysisError, match=r"Row 5 of column 'gap' .* formula with no saved result"):
        study_of(workbook(Runs=[*CELLS, ["b", 0.1, "=B2-B3", 1]]))


def test_an_unused_formula_stays_text_in_runs_csv(workbook, report):
    rows = [[*row, "=1+1" if number else "remark"] for number, row in enumerate(CELLS)]
    made = report(workbook(Runs=rows), "--measures", "norm")
    assert set(made.runs.remark) == {"'=1+1"}


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    with open(tmp_path / "t.csv", "wb") as file:
        file.truncate(101_000_000)
    monkeypatch.delattr(Location, "read")
    with pytest.raises(AnalysisError, match="the limit is 100 MB"):
        load(tmp_path / "t.csv")

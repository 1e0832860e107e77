"""The thesis's part of a report."""

from dataclasses import replace
from importlib.resources import files

import pandas as pd

from gensweep.analysis.findings import Findings
from gensweep.analysis.output.appendix import Appendix
from gensweep.analysis.output.figures.rerun import rerun_plot
from gensweep.analysis.output.tables.table import Table, plain_table
from gensweep.analysis.study import Study, describe_loss_gaps
from gensweep.analysis.thesis.against import Comparison
from gensweep.analysis.thesis.against.tables import comparison_table, printed, scores_tables


def thesis_appendix(study: Study, findings: Findings, comparison: Comparison | None) -> Appendix:
    if not study.shows_thesis:
        return Appendix()
    verdicts = [_remarked(_verdicts(findings.verdicts), study)] if len(findings.verdicts) else []
    tables = [_remarked(plain_table(f"thesis-{t.name}", t.title, t.reading, t.frame), study) for t in findings.tables]
    appendix = Appendix(
        links={"thesis": "The thesis's tables"} if verdicts or tables else {},
        template=files("gensweep.analysis.thesis").joinpath("sections.html.j2").read_text("utf-8"),
        parts={"verdicts": verdicts, "tables": tables},
        tables=[*verdicts, *tables],
    )
    return _with_comparison(appendix, comparison) if comparison else appendix


def _with_comparison(appendix: Appendix, comparison: Comparison) -> Appendix:
    tables = [comparison_table(comparison), *scores_tables(comparison)]
    figure = rerun_plot(comparison.runs)
    return replace(
        appendix,
        links=appendix.links | {"against": "Against the thesis"},
        parts=appendix.parts | {"notes": comparison.notes, "rerun": figure, "comparison": tables},
        tables=appendix.tables + tables,
        figures=[figure],
        numbers={
            "against_thesis.csv": comparison.summary,
            "against_thesis_runs.csv": comparison.runs,
            "against_thesis_statistics.csv": comparison.statistics,
        },
        printed=list(printed(comparison)),
    )


def _remarked(table: Table, study: Study) -> Table:
    return replace(table, sentence=" ".join([table.sentence, *describe_loss_gaps(study.groups)]))


def _answer(holds: object, opposite_sign: bool) -> str | None:
    """A bare yes would mislead where the sign contradicts the hypothesis."""
    if pd.isna(holds):
        return None
    return "not shown" if not holds else "yes, with the opposite sign" if opposite_sign else "yes"


def _verdicts(verdicts: pd.DataFrame) -> Table:
    holds = {(row.group, row.verdict): _answer(row.holds, row.opposite_sign) for row in verdicts.itertuples()}
    claims = list(dict.fromkeys(verdicts["verdict"]))
    rows = [[group, *(holds.get((group, claim)) for claim in claims)] for group in dict.fromkeys(verdicts["group"])]
    sentence = "Each claim is judged by two-sided permutation tests of τ at 1%; n/a is one that cannot be judged."
    return plain_table("verdicts", "The thesis's verdicts", sentence, pd.DataFrame(rows, columns=["group", *claims]))

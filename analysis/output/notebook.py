"""The findings as a notebook or a Python prompt shows them."""

from dataclasses import fields

from gensweep.analysis.findings import Findings
from gensweep.analysis.output.markup import template
from gensweep.analysis.output.plain_text import wrapped
from gensweep.analysis.output.tables.compact import compact_table
from gensweep.analysis.study import Study
from gensweep.analysis.wording import counted

_WIDTH = 100


def as_html(study: Study, findings: Findings) -> str:
    """The summary and the compact tables. All styles are inline, so that none reaches the rest of the notebook."""
    tables = [table for group in study.groups if (table := compact_table("notebook", study, group, findings))]
    return template("notebook.html.j2").render(summary=findings.summary, tables=tables, more=_fields(findings))


def as_text(findings: Findings) -> str:
    statistics = findings.statistics
    size = f"{counted(statistics.measure.nunique(), 'measure')} in {counted(statistics.group.nunique(), 'group')}"
    sentences = [f"Findings on {size}", *(f"- {sentence}" for sentence in findings.summary), _fields(findings)]
    return "\n".join(line for sentence in sentences for line in wrapped(sentence, _WIDTH, indent="  "))


def _fields(findings: Findings) -> str:
    return f"Fields: {', '.join(field.name for field in fields(findings) if len(getattr(findings, field.name)))}."

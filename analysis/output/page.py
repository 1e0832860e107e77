"""report.html: one file, with no script and no outside request."""

import platform
from dataclasses import asdict
from functools import cache
from html import escape
from importlib import metadata

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from gensweep.analysis.findings import Findings
from gensweep.analysis.output import chance
from gensweep.analysis.output.contents import Contents
from gensweep.analysis.output.tables.runs import all_runs, run_tables
from gensweep.analysis.output.tables.table import Table
from gensweep.analysis.study import Study
from gensweep.analysis.wording import counted, printable

_LIBRARIES = ("gensweep", "numpy", "pandas", "scipy", "pyarrow", "matplotlib")
_RARE_FLAGS = ("epoch_columns", "older_versions", "where", "beyond", "thesis_tables")  # listed only if given


def to_html(study: Study, findings: Findings, contents: Contents, svgs: dict[str, str]) -> str:
    troubled, everyone = run_tables(study, all_runs(study))
    sizes = {
        "run": sum(len(group.gap) for group in study.groups),
        "measure": findings.statistics["measure"].nunique(),
        "group": len(study.groups),
    }
    flags = {name: value for name, value in asdict(study.options).items() if value or name not in _RARE_FLAGS}
    return _template().render(
        study=study,
        findings=findings,
        appendix=contents.appendix,
        appendix_template=_template().environment.from_string(contents.appendix.template),
        contents=contents,
        svgs={name: Markup(svg) for name, svg in svgs.items()},
        size=", ".join(counted(count, noun) for noun, count in sizes.items()),
        layers=max((len(figure.drawing.layers) for figure in contents.figures), default=0),
        chance_rule=chance.RULE,
        troubled=troubled,
        everyone=everyone,
        settings={f"--{name.replace('_', '-')}": _setting(value) for name, value in flags.items()},
        versions={"Python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES},
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gensweep.analysis.output"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["body"] = _body
    return environment.get_template("report.html.j2")


def _body(table: Table) -> Markup:
    """A table's rows. A loop in the template takes seconds over thousands of runs."""
    tags = [("<td>", '<td class="muted">') if right else ('<td class="text">',) * 2 for right in table.numeric]
    rows = (
        "".join(tag[cell.muted] + escape(cell.text) for tag, cell in zip(tags, row, strict=True)) for row in table.rows
    )
    return Markup("".join(f"<tr>{row}</tr>\n" for row in rows))


def _setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)) or "not given"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # a checkout that was shipped to a cluster's head
        return "not installed as a package"

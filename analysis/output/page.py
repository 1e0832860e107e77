"""report.html: one file, with no script and no outside request."""

import platform
from dataclasses import asdict
from importlib import metadata

from markupsafe import Markup

from gensweep.analysis.findings import Findings
from gensweep.analysis.output import chance
from gensweep.analysis.output.contents import Contents
from gensweep.analysis.output.markup import template
from gensweep.analysis.output.tables.compact import MOST_MEASURES
from gensweep.analysis.output.tables.runs import all_runs, run_tables
from gensweep.analysis.output.tables.scores import taken_beyond
from gensweep.analysis.output.tables.table import MARK
from gensweep.analysis.study import Study
from gensweep.analysis.wording import counted

_LIBRARIES = ("gensweep", "numpy", "pandas", "scipy", "pyarrow", "matplotlib")
_RARE_FLAGS = ("epoch_columns", "older_versions", "where", "beyond", "thesis_tables")  # listed only if given


def to_html(study: Study, findings: Findings, contents: Contents, svgs: dict[str, list[str]]) -> str:
    troubled, everyone = run_tables(study, all_runs(study))
    sizes = {
        "run": sum(len(group.gap) for group in study.groups),
        "measure": findings.statistics["measure"].nunique(),
        "group": len(study.groups),
    }
    flags = {name: value for name, value in asdict(study.options).items() if value or name not in _RARE_FLAGS}
    return template("report.html.j2").render(
        study=study,
        findings=findings,
        appendix=contents.appendix,
        appendix_template=template("report.html.j2").environment.from_string(contents.appendix.template),
        contents=contents,
        svgs={name: list(map(Markup, layers)) for name, layers in svgs.items()},
        size=", ".join(counted(count, noun) for noun, count in sizes.items()),
        layers=max((len(figure.colourings) for figure in contents.figures), default=0),
        chance_rule=chance.RULE,
        mark=MARK,
        beyond=taken_beyond(findings.statistics),
        has_many_measures=sizes["measure"] > MOST_MEASURES,
        troubled=troubled,
        everyone=everyone,
        settings={f"--{name.replace('_', '-')}": _setting(value) for name, value in flags.items()},
        versions={"Python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES},
    )


def _setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, tuple) else "" if value is None else str(value)) or "not given"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # a checkout that was shipped to a cluster's head
        return "not installed as a package"

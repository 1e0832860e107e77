"""The report's files, as bytes by name."""

from collections.abc import Callable

from gensweep.analysis.findings import Findings
from gensweep.analysis.output.appendix import Appendix
from gensweep.analysis.output.contents import gather
from gensweep.analysis.output.figures.saving import save
from gensweep.analysis.output.page import to_html
from gensweep.analysis.output.tables.csv import to_csv
from gensweep.analysis.output.tables.latex import to_latex
from gensweep.analysis.output.tables.latex_compact import to_compact_latex
from gensweep.analysis.output.tables.markdown import to_markdown
from gensweep.analysis.output.tables.runs import all_runs
from gensweep.analysis.study import Study

# These lead statistics.csv, so that a script that reads it by position is safe from new columns.
_LEADING = "group measure runs ncmi_min ncmi_mean tau_gap tau_tse_ema runs_tse_ema hparams reason ncmi_method"


def numbers(study: Study, findings: Findings, appendix: Appendix) -> dict[str, bytes]:
    """Every number in full, for programs."""
    order = list(dict.fromkeys([*_LEADING.split(), *findings.statistics.columns]))
    tables = {"runs.csv": all_runs(study), "statistics.csv": findings.statistics[order]}
    others = {
        "rivals.csv": findings.rivals[order],
        "by_hparam.csv": findings.by_hparam,
        "leaders.csv": findings.leaders,
        "baselines.csv": findings.baselines,
        "ceilings.csv": findings.ceilings,
        "next_runs.csv": findings.next_runs,
        "verdicts.csv": findings.verdicts,
        "capacity_tests.csv": findings.capacity_tests,
        "trajectories.csv": findings.trajectories,
        "onsets.csv": findings.onsets,
        "noise_curves.csv": study.noise_curves,
    }
    others |= appendix.numbers
    tables |= {name: table for name, table in others.items() if len(table)}
    return {name: to_csv(table).encode() for name, table in tables.items()}


def documents(
    study: Study, findings: Findings, appendix: Appendix, progress: Callable[[int, int], None]
) -> dict[str, bytes]:
    """The page, and its tables and figures for a paper."""
    contents = gather(study, findings, appendix)
    files: dict[str, bytes] = {}
    for table in contents.tables:
        latex = to_compact_latex(table) if table.is_compact else to_latex(table)
        forms = {"csv": to_csv(table.values), "tex": latex, "md": to_markdown(table)}
        files |= {f"tables/{table.name}.{ending}": text.encode() for ending, text in forms.items()}
    svgs = {}
    for done, figure in enumerate(contents.figures):
        progress(done, len(contents.figures))
        files[f"figures/{figure.name}.pdf"], svgs[figure.name] = save(figure)
        files[f"figures/{figure.name}.svg"] = svgs[figure.name][0].encode()
    return files | {"report.html": to_html(study, findings, contents, svgs).encode()}

"""A report from start to end: read, choose, examine, write, show."""

from collections.abc import Sequence

from pyarrow.fs import FileType
from rich.console import Console

from gensweep.analysis.findings import Findings, examine
from gensweep.analysis.options import DEFAULTS, ReportOptions
from gensweep.analysis.output.appendix import Appendix
from gensweep.analysis.output.files import documents, numbers
from gensweep.analysis.output.folder import replace_report, try_folder
from gensweep.analysis.output.last_screen import last_screens
from gensweep.analysis.output.progress import progress
from gensweep.analysis.output.terminal import show, show_notes
from gensweep.analysis.reading import read_sources
from gensweep.analysis.sources.location import Location, locate
from gensweep.analysis.study import Study, make_study
from gensweep.analysis.thesis.against import compare
from gensweep.analysis.thesis.appendix import thesis_appendix
from gensweep.analysis.thesis.examination import with_thesis


def write_report(
    source: str | Sequence[str], out: str | None, console: Console, options: ReportOptions = DEFAULTS
) -> None:
    """Print the findings of stores or a table, and write report.html and its files to `out`, a path or URI.

    With no `out` they go to STORE/report, or to ./report for a table or several stores. Bad input raises AnalysisError.
    """
    show(*_write(source, out, console, options), console)


def write_brief_report(store: str, console: Console) -> list[str]:
    """Write STORE/report, and print only its notes. Returns the finding on one screen, in ever shorter forms."""
    study, findings, _, folder = _write(store, None, console, DEFAULTS)
    show_notes(study, console)
    return last_screens(study, findings, locate(store), folder, console.width)


def _write(
    source: str | Sequence[str], out: str | None, console: Console, options: ReportOptions
) -> tuple[Study, Findings, Appendix, Location]:
    origins = [locate(address) for address in ([source] if isinstance(source, str) else source)]
    found = read_sources(origins, options.all_runs)
    origin, is_one_store = origins[0], len(origins) == 1 and found.is_store and origins[0].kind() == FileType.Directory
    study = make_study(found, options)
    comparison = compare(study) if options.against else None  # first, as it may refuse
    folder = locate(out) if out else origin / "report" if is_one_store else locate("report")
    try_folder(folder, origin)
    with progress(console, "Statistics") as advance:
        findings = with_thesis(study, examine(study, advance))
    appendix = thesis_appendix(study, findings, comparison)
    with progress(console, "Figures") as advance:
        files = numbers(study, findings, appendix) | documents(study, findings, appendix, advance)
    replace_report(files, folder, origin)
    return study, findings, appendix, folder

"""The report that a job ends with."""

from rich.console import Console

from gensweep.analysis.reporting import write_brief_report, write_report
from gensweep.orchestrator.jobs.job import Job


def report_on(job: Job, console: Console) -> list[str]:
    """Write the store's report, and return the forms of the last screen, which is yet to be printed.

    `measure` has none. It prints the tables, since its user wants to see the new measures even if they are poor.
    """
    if job.options.may_train:
        return write_brief_report(job.store.location, console)
    write_report(job.store.location, None, console)
    return []

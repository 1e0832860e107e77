"""What `launch` and `train` say at their start and their end."""

import shlex
import signal

from rich.console import Console

from orchestrator.plan import Plan
from orchestrator.view.progress import Progress
from orchestrator.view.wording import counted

INTERRUPTED = 130


def interrupt_on_signals() -> None:
    """SIGINT too, which a command that a script starts in the background would otherwise ignore."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def opening_line(plan: Plan) -> str:
    job, missing = plan.job, len(plan.missing)
    done = f"{len(job.runs) - missing:,} done, {missing:,} to go"
    return f"{job.sweep.name}: {counted(len(job.runs), 'run')}, {done}. Store: {job.store.location}"


def conclude(progress: Progress, console: Console, interrupted: bool) -> int:
    """Say how the job stands, and return the exit status. Only the store is believed."""
    total, unfinished = len(progress.job.runs), progress.unfinished
    done = f"{total - len(unfinished):,} of {counted(total, 'run')} done"
    if interrupted:
        console.print(f"Stopped with {done}. To resume:\n  {progress.job.command}")
        return INTERRUPTED
    if not unfinished:
        console.print(f"{done}.")
        return 0
    status = shlex.join(["gensweep", "status", progress.job.store.location])
    console.print(f"{done}, and {len(progress.failed):,} failed; `{status}` shows why. To try the rest again:")
    console.print(f"  {progress.job.command}")
    return 1

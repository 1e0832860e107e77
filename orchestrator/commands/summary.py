"""What `launch`, `train` and `measure` say at their start and their end."""

import math
import shlex
import signal
from collections import Counter
from collections.abc import Iterator, Sequence

import typer
from rich.cells import cell_len
from rich.console import Console

from gensweep.orchestrator.commands.more_epochs import offer_more_epochs
from gensweep.orchestrator.jobs.early_stop import always_failing
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.orchestrator.view.progress import Progress
from gensweep.orchestrator.view.wording import counted, tally

INTERRUPTED = 130
SCREEN_LINES = 24


def interrupt_on_signals() -> None:
    """SIGINT too, which a command that a script starts in the background would otherwise ignore."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def opening_lines(plan: Plan) -> str:
    job, missing = plan.job, len(plan.missing)
    done = f"{len(job.runs) - missing:,} done, {missing:,} to go"
    name = f"{job.sweep.name}, shard {job.shard}" if job.shard else job.sweep.name
    lines = [f"{name}: {counted(len(job.runs), 'run')}, {done}. Store: {job.store.location}"]
    if job.options.may_train and (lost := sum(state.lacks_weights for state in plan.states.values())):
        lines.append(f"The weights of {counted(lost, 'finished run')} are gone, and are made anew by training again.")
    if plan.replaced:
        lines.append(
            f"This store has {counted(plan.replaced, '`mlp` run')} of an earlier thesis sweep. That group now has "
            "biases and larger inputs, which match the thesis better, so it is trained from the start. The earlier "
            "results stay in the store, and `gensweep report --all-runs` includes them.\n"
            "To resume the earlier sweep instead, stop this one, and launch with: --set bias=false --set input_scale=1"
        )
    return "\n".join([*lines, *_reuse(plan)])


def _reuse(plan: Plan) -> Iterator[str]:
    """The epochs that need no training, and those that are trained a second time."""
    if going_on := [left for left in plan.remainders if left.reused]:
        epochs = counted(sum(left.reused for left in going_on), "epoch")
        ended = sum(not left.to_train for left in going_on)
        yield f"Reused: {epochs} of earlier runs, by {counted(len(going_on), 'run')}" + (
            f", of which {ended:,} will train no new epoch." if ended else "."
        )
    unbegun = (left.run.run_id for left in plan.remainders if not left.done)
    for reason, count in Counter(plan.obstacles[i] for i in unbegun if i in plan.obstacles).items():
        yield f"{counted(count, 'run')} must start over, because {reason}."
    if repeating := [left for left in plan.remainders if left.to_repeat]:
        runs, epochs = counted(len(repeating), "run"), counted(sum(left.to_repeat for left in repeating), "epoch")
        if all(left.sure_to_repeat == left.to_repeat for left in repeating):
            yield f"{runs} will be trained again for snapshots that were not kept: {epochs} in all."
        else:
            yield f"Up to {runs} will be trained again, for snapshots and to find milestones: at most {epochs} in all."


def print_summary(
    progress: Progress, console: Console, interrupted: bool, report_error: str = "", screens: Sequence[str] = ()
) -> int:
    """Say what was found and how the job stands, and return the exit status. Only the store is believed.

    `screens` are the finding in ever shorter forms.
    """
    total, unfinished = len(progress.job.runs), progress.unfinished
    done = f"{total - len(unfinished):,} of {counted(total, 'run')} done"
    if interrupted:
        console.print(f"Stopped with {done}. To resume:\n  {progress.job.command}")
        return INTERRUPTED
    closing = list(_failures(progress)) if unfinished else [f"{done}."]
    if progress.job.options.may_train and not unfinished and not progress.job.shard:
        closing += offer_more_epochs(progress.job, progress.states)
    console.print(on_one_screen(screens, "\n".join(closing), console.width))
    if report_error:
        again = shlex.join(["gensweep", "report", progress.job.store.location, "--out", "DIR"])
        typer.echo(f"Error: The report was not written. {report_error}", err=True)
        typer.echo(f"The results are safe in the store, and `{again}` reports them.", err=True)
    return 1 if unfinished or report_error else 0


def on_one_screen(screens: Sequence[str], closing: str, width: int) -> str:
    """The fullest of the screens that leaves room for the closing lines, or else the shortest, and then those lines."""
    endings = [f"{screen}\n{closing}" for screen in screens] or [closing]
    return next((ending for ending in endings if _height(ending, width) <= SCREEN_LINES), endings[-1])


def _height(text: str, width: int) -> int:
    """The terminal wraps a long path or command."""
    return sum(max(1, math.ceil(cell_len(line) / width)) for line in text.split("\n"))


def _failures(progress: Progress) -> Iterator[str]:
    job, states = progress.job, progress.states
    failed = [states[run_id] for run_id in progress.failed]
    first_tracebacks = {name: text for state in reversed(failed) for name, text in state.failed_measures.items()}
    for name, text in first_tracebacks.items():
        yield f"The measure {name} raised:\n{text}"
    untried = len(progress.unfinished) - len(failed)
    if untried and (names := always_failing(states.values(), job.options)):
        yield f"Stopped early, with {counted(untried, 'run')} to go: {', '.join(names)} failed on each run so far."
    status = shlex.join(["gensweep", "status", job.store.location])
    if any(state.row for state in failed):
        yield f"{tally(states.values(), failed)}; `{status}` shows why."
    else:
        done = len(states) - len(progress.unfinished)
        yield f"{done:,} of {counted(len(states), 'run')} done, and {len(failed):,} failed; `{status}` shows why."
    if not job.options.may_train and (lost := sum(state.lacks_weights or not state.row for state in failed)):
        runs = counted(lost, "run")
        if job.is_imported:
            yield f"First import the manifest again, which mends the lost or damaged files of {runs}."
        else:
            yield f"First launch the sweep again: {runs} must be trained anew for lost or damaged files."
    yield f"To try the rest again:\n  {job.command}"

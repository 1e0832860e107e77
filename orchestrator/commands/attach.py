"""Follow a driver to its end: one that this command started, or one that was already running."""

import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import typer

from gensweep.orchestrator.commands.summary import INTERRUPTED, interrupt_on_signals, print_summary
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.driver.process import CARRY_ON
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.orchestrator.view.live import LiveView
from gensweep.orchestrator.view.progress import Progress
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.store.lease import Lease

End = dict[str, Any]


def follow_own(plan: Plan, driver: subprocess.Popen[bytes], outlives_terminal: bool) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: driver.terminate())
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _hang_up)
    try:
        status = _follow(plan, lambda: driver.poll() is None, lambda: driver.returncode == -signal.SIGTERM)
    except BaseException:  # the terminal has gone
        if outlives_terminal and driver.stdin:
            with suppress(BrokenPipeError), driver.stdin:
                driver.stdin.write(CARRY_ON)
        raise
    driver.wait()
    return status


def attach(plan: Plan, lease: Lease) -> int:
    stop = shlex.join(["gensweep", "stop", plan.job.store.location])
    plain_console().print(f"Attached to the launch that is running. Ctrl-C leaves it running; `{stop}` stops it.")
    interrupt_on_signals()
    try:
        return _follow(plan, lambda: lease.is_live, lambda: False)
    except KeyboardInterrupt:
        plain_console().print(f"Detached; the sweep goes on. To attach again:\n  {plan.job.command}")
        return INTERRUPTED


def _hang_up(number: int, _: object) -> None:
    raise SystemExit(128 + number)


def _follow(plan: Plan, is_running: Callable[[], bool], was_stopped_unready: Callable[[], bool]) -> int:
    console, channel, progress = plain_console(), Channel(plan.job.options.launch), Progress(plan)
    with LiveView(progress, console) as view:
        end = _listen(channel, view, is_running)
    if end is None and was_stopped_unready():
        return print_summary(progress, console, interrupted=True)
    if end is None:
        end = {"error": f"The driver was killed or crashed (see {channel.log}); launch again.", "exit_status": 1}
    if end["error"]:
        typer.echo(f"Error: {end['error']}", err=True)
        return end["exit_status"]
    shutil.rmtree(channel.folder, ignore_errors=True)
    console.file.write(end["report"])
    return print_summary(progress, console, end["interrupted"], end.get("report_error", ""), end.get("screens", ()))


def _listen(channel: Channel, view: LiveView, is_running: Callable[[], bool]) -> End | None:
    messages = channel.listen()
    while True:
        was_running = is_running()
        while message := next(messages):
            if "end" in message:
                return message["end"]
            view.console.print(message["line"])
        if not was_running:
            return None
        view.update()
        time.sleep(0.1)

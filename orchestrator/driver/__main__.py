"""A driver's life: hold the store, run the trials until they end or it is told to stop, write the report."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import Future
from contextlib import suppress
from io import StringIO

import psutil

from gensweep.analysis.errors import AnalysisError
from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.driver.process import CARRY_ON
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.report import report_on
from gensweep.orchestrator.trackers.followers import Followers
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.store.heartbeat import retry
from gensweep.worker.store.lease import hold, request_stop, stop_requested
from gensweep.worker.store.survey import survey

GRACE_SECONDS = 15  # for the runs to save their last epoch


def drive(job: Job, channel: Channel, told_to_stop: threading.Event) -> None:
    retry(lambda: told_to_stop.is_set() or job.store, job.options.patience)  # opening a bucket is a request too
    if told_to_stop.is_set():
        return channel.end(interrupted=True)
    with hold(job.store, job.options.launch), Followers(job, channel.say) as followers:
        interrupted = _run_until(told_to_stop, job, channel)
        report, report_error, screens = StringIO(), "", []
        if not interrupted:
            console = plain_console(False, file=report, width=job.terminal_width, force_terminal=job.is_terminal)
            try:
                screens = report_on(job, console)
            except AnalysisError as error:
                report_error = str(error)
            followers.finish(told_to_stop.is_set)
    channel.end(interrupted, report.getvalue(), report_error, screens)


def _run_until(told_to_stop: threading.Event, job: Job, channel: Channel) -> bool:
    """Whether it was interrupted. Ray works in a thread that is simply left behind: only the store counts."""
    outcome = Future[None]()

    def work() -> None:
        try:
            # Here, because Ray takes seconds to load, and the lease should not wait.
            from gensweep.orchestrator.driver.trials import run_job

            run_job(job, channel)
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)
        threading.Event().wait()  # Ray's processes die with the thread that started them

    threading.Thread(target=work, daemon=True).start()
    while not told_to_stop.is_set():
        with suppress(TimeoutError):
            outcome.exception(timeout=0.25)
        with suppress(StoreError):
            if stop_requested(job.store, job.options.launch):
                break
        if outcome.done():
            if outcome.exception():
                _let_runs_save(job)
            outcome.result()
            return False
    _let_runs_save(job)
    return True


def _let_runs_save(job: Job) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    with suppress(StoreError):
        request_stop(job.store, job.options.launch)
        active = list(job.runs)
        while active and time.monotonic() < deadline:
            active = [run_id for run_id, state in survey(job.store, active, whole=False).items() if state.is_active]
            time.sleep(0.1)


def _end_own_ray() -> None:
    """On a cluster there is none, and Ray ends this driver's trials when it exits.

    This comes last: once Ray is gone, collecting one of its objects blocks, and after a minute it ends this process.
    """
    gc.disable()
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()


def main(launch: str) -> None:
    channel, told_to_stop = Channel(launch), threading.Event()
    job = channel.job()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: told_to_stop.set())

    def stop_with_the_command() -> None:
        if os.read(0, 1) != CARRY_ON:
            told_to_stop.set()

    threading.Thread(target=stop_with_the_command, daemon=True).start()
    try:
        drive(job, channel, told_to_stop)
    except (InputError, StoreError) as error:
        channel.end(error=str(error), exit_status=error.exit_status)
    except BaseException as error:
        traceback.print_exc()
        channel.end(error=f"The driver failed ({error!r}); see {channel.log}, and launch again.", exit_status=1)
    sys.stderr.flush()
    _end_own_ray()
    os._exit(0)  # Ray's own shutdown would wait for the trials


if __name__ == "__main__":
    main(sys.argv[1])

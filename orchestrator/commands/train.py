"""`gensweep train`: the runs one after another, in this process."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gensweep.analysis.errors import AnalysisError
from gensweep.errors import InputError, StoreError
from gensweep.orchestrator.commands.shards import check_images, free_runs, report_if_last
from gensweep.orchestrator.commands.summary import interrupt_on_signals, opening_lines, print_summary
from gensweep.orchestrator.jobs.early_stop import EarlyStop
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import Plan, fingerprints_here, make_plan
from gensweep.orchestrator.jobs.report import report_on
from gensweep.orchestrator.jobs.shards import Shard, shard_of
from gensweep.orchestrator.trackers.followers import Followers
from gensweep.orchestrator.view.live import LiveView
from gensweep.orchestrator.view.progress import Progress
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.config import Options, Run
from gensweep.worker.device import device_name, prepare_device
from gensweep.worker.gpu_support import check_gpu
from gensweep.worker.run import execute
from gensweep.worker.store.heartbeat import retry
from gensweep.worker.store.lease import hold, stop_requested
from gensweep.worker.store.manifest import check_fingerprints


def train_here(whole: Job, shard: Shard | None = None) -> int:
    job = shard_of(whole, shard) if shard else whole
    job.store.require_bucket()
    plan = make_plan(job)
    if plan.missing:
        check_gpu()
    device, console = prepare_device(), plain_console()
    if device.type == "cpu":
        plan.refuse_weeks_without_gpu()
    plan.fetch_images(console.print, for_cluster=False)
    fingerprints = fingerprints_here(plan.datasets, job.options)
    check_fingerprints(job.store, plan.recorded, fingerprints)
    console.print(opening_lines(plan))
    console.print(f"{'Training' if job.options.may_train else 'Measuring'} in this process, on {device_name(device)}.")
    progress, report_error, screens = Progress(plan), "", []
    interrupt_on_signals()
    job.store.create()
    with hold(job.store, job.options.launch, job.shard, fingerprints), Followers(job, console.print) as followers:
        if shard:
            retry(partial(check_images, job.store, fingerprints), job.options.patience)
        options = plan.begin(fingerprints)
        try:
            with _shown(LiveView(progress, console)):
                interrupted = _train_all(plan, options)
        except KeyboardInterrupt:
            interrupted = True
        if not interrupted:
            report = partial(report_on, job, plain_console(soft_wrap=False))
            try:
                screens = report_if_last(whole, report, console.print) if shard else report()
            except AnalysisError as error:
                report_error = str(error)
            followers.finish()
    return print_summary(progress, console, interrupted, report_error, screens)


def _train_all(plan: Plan, options: Options) -> bool:
    """Whether it was asked to stop."""
    early_stop = EarlyStop(options)
    was_stopped = partial(retry, partial(stop_requested, plan.job.store, options.launch), options.patience)
    for run in free_runs(plan) if plan.job.shard else plan.missing:
        _train_one(run, options)
        if was_stopped() or retry(partial(early_stop.is_due_after, run.run_id), options.patience):
            break
    return was_stopped()


def _train_one(run: Run, options: Options) -> None:
    """A run's own error is in the store, and the others go on. One that all of them would meet ends the job."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Run .* takes eager steps")  # the view says so
            execute(run, options)
    except Exception as error:
        if isinstance(error, InputError | StoreError):
            raise


@contextmanager
def _shown(view: LiveView) -> Iterator[None]:
    ended = threading.Event()

    def keep_showing() -> None:
        while not ended.wait(0.2):
            view.update()

    thread = threading.Thread(target=keep_showing, daemon=True)
    with view:
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

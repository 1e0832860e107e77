"""`gensweep launch` on the machine that will run the driver: start one, or attach to the one that is running."""

import time
from dataclasses import replace

import torch

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.identity import first_difference
from gensweep.orchestrator.cluster.records import Cluster
from gensweep.orchestrator.commands.attach import attach, follow_own
from gensweep.orchestrator.commands.summary import opening_lines
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.driver.process import start_driver
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.jobs.plan import fingerprints_here, make_plan
from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.gpu_support import check_gpu
from gensweep.worker.store import Store
from gensweep.worker.store.lease import Lease, holder, stop_requested
from gensweep.worker.store.manifest import check_fingerprints

STOPPING_SECONDS = 60


def launch_here(job: Job, cluster: Cluster | None, users_code: dict[str, str] | None = None) -> int:
    """`users_code` is the gensweep of the machine where the command was typed, if that is another."""
    console = plain_console()
    job.store.require_bucket()
    if lease := _holder_once_stopped(job.store):
        plan = make_plan(_the_running_one(job, lease))
        console.print(opening_lines(plan))
        return attach(plan, lease)
    require_same_code(users_code or {})
    plan = make_plan(job)
    if not cluster:  # what the driver would find out too, but only after Ray has started
        if plan.missing and job.options.device != "cpu":
            check_gpu()
        if not torch.cuda.device_count():
            plan.refuse_weeks_without_gpu()
        plan.fetch_images(console.print, for_cluster=False)
        check_fingerprints(job.store, plan.recorded, fingerprints_here(plan.datasets, job.options))
    console.print(opening_lines(plan))
    outlives_terminal = bool(cluster and not cluster.is_slurms)
    if outlives_terminal:
        console.print("Ctrl-C stops the sweep. Closing the terminal leaves it running, and this command attaches.")
    job.store.create()
    driver = start_driver(replace(job, cluster=cluster, terminal_width=console.width, is_terminal=console.is_terminal))
    return follow_own(plan, driver, outlives_terminal)


def require_same_code(users_code: dict[str, str]) -> None:
    if name := first_difference(users_code):
        raise InputError(f"The cluster's gensweep differs from yours, in {name}; run `ray up` again to update it.")


def _holder_once_stopped(store: Store) -> Lease | None:
    """A launch that was killed a moment ago may still be saving its runs."""
    deadline = time.monotonic() + STOPPING_SECONDS
    while (lease := holder(store)) and stop_requested(store, lease.launch) and time.monotonic() < deadline:
        time.sleep(0.2)
    return lease


def _the_running_one(job: Job, lease: Lease) -> Job:
    channel = Channel(lease.launch)
    if lease.is_here and channel.exists:
        running = channel.job()
        if (running.selected, running.options.data) == (job.selected, job.options.data):
            return replace(job, options=running.options)
    raise lease.refusal(job.store)

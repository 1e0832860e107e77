"""`gensweep launch` or `measure` typed on a laptop: the job is checked there, and sent to the cluster's head."""

import os
import signal
import sys
import threading
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.cluster.records import Cluster, find_cluster
from gensweep.orchestrator.cluster.remote import Head
from gensweep.orchestrator.commands.dry_run import Output, show_plan
from gensweep.orchestrator.commands.launch import launch_here
from gensweep.orchestrator.commands.measure import Order, job_for
from gensweep.orchestrator.jobs.job import Job, for_store


@dataclass(frozen=True)
class Request:
    job: Job | Order
    plan_only: Output | None
    code: dict[str, str]


def send(job: Job | Order, cluster: Cluster, plan_only: Output | None) -> int:
    head = Head(cluster)
    print(f"Using the cluster {head.name}, through its head {head.host}.", file=sys.stderr, flush=True)
    return head.run(["receive"], TypeAdapter(Request).dump_json(Request(job, plan_only, code_here())) + b"\n")


def receive() -> int:
    stdin = os.fdopen(os.dup(0), "rb")  # not sys.stdin, whose lock a waiting thread would hold at exit
    try:
        request = TypeAdapter(Request).validate_json(stdin.readline())
    except ValidationError as error:
        raise InputError("The cluster's gensweep differs from yours; run `ray up` again to update it.") from error
    job = job_for(request.job) if isinstance(request.job, Order) else for_store(request.job)
    if request.plan_only:
        return show_plan(job, request.plan_only)

    def pass_on_signals() -> None:
        while stdin.readline():
            os.kill(os.getpid(), signal.SIGINT)
        os.kill(os.getpid(), signal.SIGHUP)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=pass_on_signals, daemon=True).start()
    return launch_here(job, find_cluster("auto"), request.code)

"""`gensweep launch` or `measure` typed on a laptop: the job is checked there, and sent to the cluster's head."""

import os
import signal
import sys
import threading

from pydantic import TypeAdapter, ValidationError

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.identity import code_here
from gensweep.orchestrator.cluster.records import Cluster, find_cluster
from gensweep.orchestrator.cluster.remote import Head
from gensweep.orchestrator.commands.drop import drop_measures
from gensweep.orchestrator.commands.dry_run import Output, show_plan
from gensweep.orchestrator.commands.launch import launch_here, require_same_code
from gensweep.orchestrator.commands.measure import with_finished_runs
from gensweep.orchestrator.commands.redo import make_room
from gensweep.orchestrator.jobs.job import Job, for_store

# What a head is sent: the job, the form of a dry run's output if it is one, and the sender's own gensweep.
MESSAGE: TypeAdapter[tuple[Job, Output | None, dict[str, str]]] = TypeAdapter(tuple[Job, Output | None, dict[str, str]])


def send(job: Job, cluster: Cluster, plan_only: Output | None) -> int:
    head = Head(cluster)
    print(f"Using the cluster {head.name}, through its head {head.host}.", file=sys.stderr, flush=True)
    return head.run(["receive"], MESSAGE.dump_json((job, plan_only, code_here())) + b"\n")


def receive() -> int:
    stdin = os.fdopen(os.dup(0), "rb")  # not sys.stdin, whose lock a waiting thread would hold at exit
    try:
        job, plan_only, senders_code = MESSAGE.validate_json(stdin.readline())
    except ValidationError as error:
        raise InputError("The cluster's gensweep differs from yours; run `ray up` again to update it.") from error
    if job.drop or job.redo:
        require_same_code(senders_code)
    if job.drop:
        return drop_measures(job, bool(plan_only))
    if job.redo:
        job = make_room(job, bool(plan_only))
    else:
        job = for_store(job) if job.options.may_train else with_finished_runs(job)
    if plan_only:
        return show_plan(job, plan_only)

    def pass_on_signals() -> None:
        while stdin.readline():
            os.kill(os.getpid(), signal.SIGINT)
        os.kill(os.getpid(), signal.SIGHUP)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=pass_on_signals, daemon=True).start()
    return launch_here(job, find_cluster("auto"), senders_code)

"""What Slurm has given this job, and a Ray across it."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

from gensweep.errors import InputError
from gensweep.orchestrator.cluster.own_ray import LOOPBACK_ONLY, keep_to_slurms_gpus, ray_environment, usable_cores
from gensweep.orchestrator.cluster.records import Cluster
from gensweep.orchestrator.slurm.queue import other_nodes

NODE = [sys.executable, "-P", "-m", "gensweep.orchestrator.slurm.node"]
ENDING_SECONDS = 10


def keep_to_allocation(address: str | None = None, cluster_file: Path | None = None) -> None:
    """Before torch is imported. Not every Slurm hides the cores and GPUs of other jobs."""
    if address or cluster_file:
        raise InputError("--slurm runs on the job's own nodes; leave out --address and --cluster.")
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError("--slurm is for a command within a Slurm job; submit it with `sbatch slurm.sbatch`.")
    if "SLURM_STEP_ID" in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise InputError("--slurm reaches the job's other nodes by itself; run the command once, without srun.")
    keep_to_slurms_gpus()
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))


@contextmanager
def ray_across_allocation() -> Iterator[Cluster]:
    """Its head is a child of this process, and srun starts the other nodes."""
    others = other_nodes() if int(os.environ.get("SLURM_JOB_NUM_NODES", 1)) > 1 else {}
    # A token of this job's own. It travels in the environment, which other users cannot read, unlike a command line.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), **({} if others else LOOPBACK_ONLY))
    with ExitStack() as running:
        if not (address := next(running.enter_context(_started(NODE)), "")):
            raise InputError("Ray did not start on the job's first node; the lines above say why.")
        steps = [
            islice(running.enter_context(_started([*_srun(names, gpus), *NODE, address])), len(names))
            for gpus, names in others.items()
        ]
        if missing := sum(map(len, others.values())) - list(chain(*steps)).count(address):
            print(f"Warning: Ray did not start on {missing} of the nodes; the others go on.", file=sys.stderr)
        yield Cluster(address, is_slurms=True)


def _srun(nodes: list[str], gpus: int) -> list[str]:
    """A step gets only the GPUs that it asks for, even in a job that has whole nodes."""
    where = [f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"]
    how = ["--export=ALL", "--cpu-bind=none", "--kill-on-bad-exit=0", "--wait=0", "--job-name=ray"]
    return ["srun", *where, *([f"--gres=gpu:{gpus}"] if gpus else []), *how]


@contextmanager
def _started(words: list[str]) -> Iterator[Iterator[str]]:
    """The lines that the nodes print. They end when their input closes, so also if this process is killed."""
    # srun would take the whole job's request for GPUs as its own.
    environment = {name: value for name, value in ray_environment().items() if not name.startswith("SLURM_GPUS")}
    environment.pop("OMP_NUM_THREADS", None)  # Ray gives each trial one
    process = subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    )
    assert process.stdin and process.stdout
    try:
        yield (line.strip() for line in process.stdout)
    finally:
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # Slurm ends what is left
            process.wait(ENDING_SECONDS)

"""This job in Slurm's queue."""

import os
import re
import subprocess
from collections import defaultdict
from typing import Literal

from gensweep.errors import InputError


def this_job() -> str:
    """An array's task is named by its index: the last one's own id is also that of the whole array."""
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]


def other_nodes() -> dict[int, list[str]]:
    """The job's nodes except this one, by how many GPUs it has on each."""
    nodes = defaultdict(list)
    for line in _scontrol("--details", "show", "job", this_job()).stdout.splitlines():
        # Such as: Nodes=gpu[01-04] CPU_IDs=0-7 Mem=32000 GRES=gpu:a100:2(IDX:0-1)
        if share := re.match(r"\s*Nodes=(\S+) CPU_IDs=", line):
            gpus = sum(map(int, re.findall(r"[=,]gpu:(?:[^:(,\s]+:)?(\d+)\(", line)))
            for name in _scontrol("show", "hostnames", share[1]).stdout.split():
                if name != os.environ["SLURMD_NODENAME"]:
                    nodes[gpus].append(name)
    if not nodes:
        raise InputError(f"`scontrol --details show job {this_job()}` does not list the job's nodes; submit it again.")
    return nodes


def why_ending() -> Literal["requeued", "preempted", "out of time"] | None:
    """None if the job was cancelled, or if Slurm is not ending it at all."""
    shown = _scontrol("--oneliner", "show", "job", this_job())
    fields = dict(word.split("=", 1) for word in shown.stdout.split() if "=" in word)
    if int(fields.get("Restarts", 0)) > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return "requeued"
    if fields.get("PreemptTime", "None") != "None":
        return "preempted"
    return "out of time" if fields.get("Reason") == "TimeLimit" else None


def requeue() -> str:
    """Why Slurm refuses, if it does."""
    answer = _scontrol("requeue", this_job())
    return (answer.stderr.strip() or "no reason given") if answer.returncode else ""


def _scontrol(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["scontrol", *words], capture_output=True, text=True)

"""This job in Slurm's queue."""

import os
import subprocess
from typing import Literal


def this_job() -> str:
    """An array's task is named by its index: the last one's own id is also that of the whole array."""
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]


def why_ending() -> Literal["requeued", "preempted", "out of time"] | None:
    """None if the job was cancelled, or if Slurm is not ending it at all."""
    shown = subprocess.run(["scontrol", "--oneliner", "show", "job", this_job()], capture_output=True, text=True)
    fields = dict(word.split("=", 1) for word in shown.stdout.split() if "=" in word)
    if int(fields.get("Restarts", 0)) > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return "requeued"
    if fields.get("PreemptTime", "None") != "None":
        return "preempted"
    return "out of time" if fields.get("Reason") == "TimeLimit" else None


def requeue() -> str:
    """Why Slurm refuses, if it does."""
    answer = subprocess.run(["scontrol", "requeue", this_job()], capture_output=True, text=True)
    return (answer.stderr.strip() or "no reason given") if answer.returncode else ""

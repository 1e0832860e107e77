"""Start a driver."""

import subprocess
import sys

from gensweep.orchestrator.cluster.own_ray import LOOPBACK_ONLY, fits_sockets, ray_environment
from gensweep.orchestrator.cluster.records import ray_folder
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.jobs.job import Job

CARRY_ON = b"c"


def start_driver(job: Job) -> subprocess.Popen[bytes]:
    """It stops when its standard input closes, as when this process is killed, unless it was sent CARRY_ON."""
    channel = Channel(job.options.launch)
    environment = ray_environment() | ({} if job.cluster else LOOPBACK_ONLY)
    if not job.cluster and not fits_sockets(ray_folder()):
        environment["RAY_TMPDIR"] = "/tmp"
    with channel.open(job) as log:
        return subprocess.Popen(
            [sys.executable, "-m", "gensweep.orchestrator.driver", job.options.launch],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=channel.folder,  # Ray puts it on the workers' import path, where a user's analysis.py must not be
            env=environment,
            start_new_session=True,
        )

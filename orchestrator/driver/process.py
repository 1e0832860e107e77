"""Start a driver."""

import os
import subprocess
import sys

from gensweep.orchestrator.cluster.identity import ROOT
from gensweep.orchestrator.cluster.records import ray_folder
from gensweep.orchestrator.driver.channel import Channel
from gensweep.orchestrator.jobs.job import Job

# Ray reads these when it is imported.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, workers would start without the environment, and hang
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's own state is never restored
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the one switch that keeps every listener on loopback
CARRY_ON = b"c"
LONGEST_SOCKET = "session_2000-01-01_00-00-00_000000_4194304/sockets/plasma_store"  # under Ray's folder
SOCKET_PATH_BYTES = 103  # the most that macOS allows; Linux allows 107


def start_driver(job: Job) -> subprocess.Popen[bytes]:
    """It stops when its standard input closes, as when this process is killed, unless it was sent CARRY_ON."""
    channel = Channel(job.options.launch)
    environment = os.environ | RAY_SETTINGS | ({} if job.cluster else LOOPBACK_ONLY)
    environment.pop("RAY_ADDRESS", None)
    if not job.cluster and len(os.fsencode(ray_folder() / LONGEST_SOCKET)) > SOCKET_PATH_BYTES:
        environment["RAY_TMPDIR"] = "/tmp"
    # So that a checkout which was never installed works too.
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT.parent), os.environ.get("PYTHONPATH")]))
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

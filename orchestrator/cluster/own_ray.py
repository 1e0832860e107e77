"""How a Ray of our own is set up, and the part of this machine that it may use."""

import os
from pathlib import Path

from gensweep.orchestrator.cluster.identity import ROOT

# Ray reads these when it is imported.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, workers would start without the environment, and hang
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # Tune's own state is never restored
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the one switch that keeps every listener on loopback
OBJECT_STORE_BYTES = 200 << 20  # only configs pass through it
LONGEST_SOCKET = "session_2000-01-01_00-00-00_000000_4194304/sockets/plasma_store"  # under Ray's folder
SOCKET_PATH_BYTES = 103  # the most that macOS allows; Linux allows 107


def ray_environment() -> dict[str, str]:
    environment = os.environ | RAY_SETTINGS
    environment.pop("RAY_ADDRESS", None)
    # So that a checkout which was never installed works too.
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT.parent), os.environ.get("PYTHONPATH")]))
    return environment


def usable_cores() -> int:
    """Ray would count all of the machine's. Not every Slurm binds a job to its cores, so its count is heeded too."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(bound, int(os.environ.get("SLURM_CPUS_ON_NODE", bound)))


def keep_to_slurms_gpus() -> None:
    """Slurm names a job's GPUs in this variable. For a job without any it is unset, which to CUDA means all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "NoDevFiles") == "NoDevFiles":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def fits_sockets(ray_folder: Path) -> bool:
    return len(os.fsencode(ray_folder / LONGEST_SOCKET)) <= SOCKET_PATH_BYTES

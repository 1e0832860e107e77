"""NVIDIA's Multi-Process Service, under which the kernels of runs that share a GPU overlap.

Each GPU gets a daemon of the launch's own. Its first run starts it, with a keeper that ends it after its last. The runs
hold a shared lock, which the kernel releases however they end.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from gensweep.errors import InputError

CONTROL = "nvidia-cuda-mps-control"


def require_mps() -> None:
    if not shutil.which(CONTROL):
        raise InputError(f"--mps needs {CONTROL}, which comes with NVIDIA's driver; install it, or leave out --mps.")


def join_mps(launch: str, gpu: str) -> None:
    """Make this process, which has not yet started CUDA, a client of the daemon for the GPU with this UUID."""
    folder = Path(f"/tmp/gensweep-mps-{launch}-{gpu[4:12]}")  # local, and short enough for a socket's path
    _hold_for_life(folder)
    # By UUID, because the daemon numbers its devices anew.
    os.environ.update(CUDA_VISIBLE_DEVICES=gpu, CUDA_MPS_PIPE_DIRECTORY=str(folder), CUDA_MPS_LOG_DIRECTORY=str(folder))
    # The log cannot serve as the lock: the daemon may keep it open.
    with (folder / "start.lock").open("a") as lock, (folder / "start.txt").open("a+") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        log.truncate(0)
        if _tell_daemon("get_server_list"):
            return
        _start_detached([sys.executable, "-m", __name__, str(folder)], subprocess.DEVNULL)
        if _start_detached([CONTROL, "-d"], log.fileno()) != 0:
            log.seek(0)
            raise InputError(f"NVIDIA's MPS does not start ({log.read().strip()}); mend that, or leave out --mps.")


def _hold_for_life(folder: Path) -> None:
    while True:
        folder.mkdir(mode=0o700, exist_ok=True)
        try:
            lock = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        fcntl.flock(lock, fcntl.LOCK_SH)
        if _is_still_there(folder, lock):
            return
        os.close(lock)  # a keeper was just ending the daemon of earlier runs


def _is_still_there(folder: Path, lock: int) -> bool:
    try:
        return os.path.samestat(folder.stat(), os.fstat(lock))
    except FileNotFoundError:
        return False


def _start_detached(words: list[str], output: int) -> int:
    """For a program that forks and returns. In a session of its own, it is not ended with this run."""
    return subprocess.call(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)


def _tell_daemon(command: str) -> bool:
    return subprocess.run([CONTROL], input=f"{command}\n", text=True, capture_output=True).returncode == 0


def _keep(folder: Path) -> None:
    lock = os.open(folder, os.O_RDONLY)
    if os.fork():
        return
    fcntl.flock(lock, fcntl.LOCK_EX)
    if _is_still_there(folder, lock):  # a daemon that was started again has a second keeper
        _tell_daemon("quit")
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))

"""One node of a Slurm job's Ray: the head, or with the head's address as its argument, a worker.

It prints one line: the head's address, or nothing if Ray did not start. It lasts until its input closes. Then it ends
its own processes by id, because `ray stop` and `ray symmetric-run` end every Ray on the machine that they can.
"""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from gensweep.orchestrator.cluster.own_ray import OBJECT_STORE_BYTES, fits_sockets, keep_to_slurms_gpus, usable_cores
from gensweep.orchestrator.slurm.queue import this_job

RAY = [sys.executable, "-m", "gensweep.orchestrator.slurm.ray_start"]
# Ray's defaults for these are fixed, and so clash with another Ray's on the node. 0 is any free port.
PORTS = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")
RAYS = "r"  # Ray opens its folder to everyone, so that lies within our private one


def main(head: str | None = None) -> None:
    released = threading.Event()
    threading.Thread(target=_set_when_input_closes, args=[released], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: _warn_the_job() if head else None)
    keep_to_slurms_gpus()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    folder = _private_folder()
    record = folder / RAYS / "ray_current_cluster"  # `ray start` writes it once it is up
    log = folder / "start.log"
    try:
        ray = _start_ray(head, folder, log)
        address = ""
        while not address and ray.poll() is None and not released.wait(0.1):
            address = record.read_text() if record.exists() else ""
        print(address, flush=True)
        while ray.poll() is None and not released.wait(0.2):
            pass
        if ray.returncode:
            print(f"Ray has failed on {os.uname().nodename}:\n{log.read_text()[-3000:]}", file=sys.stderr)
    finally:
        _end_descendants()
        shutil.rmtree(folder, ignore_errors=True)


def _set_when_input_closes(event: threading.Event) -> None:
    os.read(0, 1)
    event.set()


def _private_folder() -> Path:
    usual = tempfile.gettempdir()
    return Path(tempfile.mkdtemp(prefix="gs-", dir=usual if fits_sockets(Path(usual, "gs-12345678", RAYS)) else "/tmp"))


def _start_ray(head: str | None, folder: Path, log: Path) -> subprocess.Popen[bytes]:
    flags = [f"--address={head}"] if head else ["--head", "--port=0", "--include-dashboard=false", "--no-monitor"]
    flags += [f"--{port}=0" for port in PORTS]
    flags += [f"--temp-dir={folder / RAYS}", f"--object-store-memory={OBJECT_STORE_BYTES}"]
    flags += [f"--num-cpus={usable_cores()}"]
    flags += [f"--num-gpus={len(list(filter(None, os.environ['CUDA_VISIBLE_DEVICES'].split(','))))}", "--block"]
    with log.open("wb") as file:
        return subprocess.Popen([*RAY, *flags], stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=folder)


def _warn_the_job() -> None:
    """At the start of a preempted job's time of grace, Slurm signals only its steps."""
    subprocess.Popen(["scancel", "--batch", "--signal=TERM", this_job()], stderr=subprocess.DEVNULL)


def _end_descendants() -> None:
    processes = psutil.Process().children(recursive=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=3)  # or their logs could outlast the folder's removal


if __name__ == "__main__":
    main(*sys.argv[1:])

"""On PYTHONPATH, this lets a test hold or break runs in any process, by files in the folder GENSWEEP_TEST_CUES.

hold        a number: each run waits after that many epochs for as long as the file says so
raise-LR    the run with this learning rate asks for more memory than there is
die-LR      its process is killed, as the kernel kills one that uses too much
log         gets a line for each epoch that a run begins
outside     if it exists, a Python process that asks for a host beyond loopback is refused, and the host is noted here
"""

import importlib.abc
import importlib.machinery
import json
import os
import signal
import sys
import time
from pathlib import Path


def held(cues, epoch):
    try:
        return epoch >= int((cues / "hold").read_text() or 0)
    except FileNotFoundError:
        return False


def cued(train_epoch, cues):
    def wrapper(trainer):
        import torch

        config, epoch = trainer.config, len(trainer.losses)
        entry = {"run_id": config.run_id, "epoch": epoch, "pid": os.getpid()}
        entry |= {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES"), "raylet": os.getppid()}
        with (cues / "log").open("a") as log:
            log.write(json.dumps(entry) + "\n")
        while held(cues, epoch):
            time.sleep(0.05)
        if epoch == 2 and (cues / f"raise-{config.lr}").exists():
            torch.empty(1 << 60, dtype=torch.uint8)
        if epoch == 2 and (cues / f"die-{config.lr}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        train_epoch(trainer)

    return wrapper


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "worker.training.trainer":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_cue(module):
            execute(module)
            module.Trainer.train_epoch = cued(module.Trainer.train_epoch, CUES)

        spec.loader.exec_module = execute_and_cue
        return spec


def keep_to_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "::1", os.uname().nodename) and not str(host).startswith("127."):
        with (CUES / "outside").open("a") as log:
            log.write(f"{host} {sys.argv[0]}\n")
        raise OSError(f"{host} is beyond loopback")


if "GENSWEEP_TEST_CUES" in os.environ:
    CUES = Path(os.environ["GENSWEEP_TEST_CUES"])
    sys.meta_path.insert(0, Finder())
    if (CUES / "outside").exists():
        sys.addaudithook(keep_to_loopback)

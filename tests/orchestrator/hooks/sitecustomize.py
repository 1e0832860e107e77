"""On PYTHONPATH, this lets a test hold or break runs in any process, by files in the folder GENSWEEP_TEST_CUES.

hold        a number: each run waits after that many epochs for as long as the file says so
raise-LR    the run with this learning rate asks for more memory than there is
die-LR      its process is killed, as the kernel kills one that uses too much
slow-start  a trial's process waits, as it starts, for as long as this file exists
refuse-open every other try at opening the store fails, as one at a bucket may, in all but the command's own process
log         gets a line for each epoch that a run begins
outside     if it exists, a Python process that asks for a host beyond loopback is refused, and the host is noted here

The modules that GENSWEEP_TEST_LACKS names cannot be imported.
"""

import importlib.abc
import importlib.machinery
import itertools
import json
import os
import signal
import sys
import time
from pathlib import Path

MPS_AT_CUDA_CALLS = []


def cue(name):
    """The folder is looked up each time, since a fork of the warm interpreter has another than its parent."""
    return Path(os.environ["GENSWEEP_TEST_CUES"], name)


def held(epoch):
    try:
        return epoch >= int(cue("hold").read_text() or 0)
    except FileNotFoundError:
        return False


def cued(train_epoch):
    def wrapper(trainer):
        import torch

        config, epoch = trainer.config, len(trainer.losses)
        entry = {"run_id": config.run_id, "epoch": epoch, "pid": os.getpid()}
        entry |= {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES"), "raylet": os.getppid()}
        entry["mps"] = MPS_AT_CUDA_CALLS[0]
        with cue("log").open("a") as log:
            log.write(json.dumps(entry) + "\n")
        while held(epoch):
            time.sleep(0.05)
        if epoch == 2 and cue(f"raise-{config.lr}").exists():
            torch.empty(1 << 60, dtype=torch.uint8)
        if epoch == 2 and cue(f"die-{config.lr}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        train_epoch(trainer)

    return wrapper


def cue_trainer(module):
    module.Trainer.train_epoch = cued(module.Trainer.train_epoch)


def watch_cuda(module):
    """CUDA looks for MPS once, at a process's first call."""

    def noting(function):
        def wrapper():
            MPS_AT_CUDA_CALLS.append(os.environ.get("CUDA_MPS_PIPE_DIRECTORY"))
            return function()

        return wrapper

    module.is_available = noting(module.is_available)


def start_slowly(module):
    while sys.argv[0].endswith("default_worker.py") and cue("slow-start").exists():
        time.sleep(0.05)


def refuse_openings(module):
    def open_or_refuse(store, location):
        if cue("refuse-open").exists() and sys.orig_argv[2:3] != ["gensweep"] and not next(openings) % 2:
            from gensweep.errors import StoreError

            with cue("refuse-open").open("a") as log:
                log.write(f"{sys.argv[0]}\n")
            raise StoreError(f"Cannot reach {location}.")
        module.Folder.__init__(store, location)

    openings = itertools.count()
    module.Store.__init__ = open_or_refuse


ON_IMPORT = {
    "torch.cuda": watch_cuda,
    "gensweep.worker.training.trainer": cue_trainer,
    "gensweep.orchestrator.driver.trials": start_slowly,
    "gensweep.worker.store.store": refuse_openings,
}


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name in os.environ.get("GENSWEEP_TEST_LACKS", "").split():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name not in ON_IMPORT:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_cue(module):
            execute(module)
            ON_IMPORT[name](module)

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
        with cue("outside").open("a") as log:
            log.write(f"{host} {sys.argv[0]}\n")
        raise OSError(f"{host} is beyond loopback")


if "GENSWEEP_TEST_CUES" in os.environ:
    sys.meta_path.insert(0, Finder())
    if cue("outside").exists():
        sys.addaudithook(keep_to_loopback)

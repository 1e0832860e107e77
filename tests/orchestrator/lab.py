"""A folder in which tests type gensweep's commands.

`Lab.run` waits for a command, and forks it from a warm interpreter where it can. `Lab.start` starts a new interpreter.
"""

import atexit
import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import torch

from tests.warm_python import WarmPython

ROOT = Path(__file__).resolve().parents[2]
HOOKS = {"PYTHONPATH": f"{Path(__file__).parent / 'hooks'}:{ROOT}"}

# Shuffling, crops, noise and optimiser state all have to survive a fault for these to end bit for bit the same.
SWEEP = """\
name: tiny
base: {dataset: digits, model: mlp, init: he, width: 4, depth: 1, optimizer: sgld, burn_in_steps: 10,
       augment: true, crop_padding: 1, flip: false, batch_size: 128, milestone: 0, max_epochs: 12, noise_draws: 4}
grid:
  lr: [0.01, 0.02, 0.04]
"""


def until(condition, seconds=180):
    """The first true value of `condition`. The limit is there to end a test that hangs, not to time one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


_warm_pythons = []


def warm_python(environment):
    """Labs with the same environment share one."""
    if not any(each.can_run_in(environment) for each in _warm_pythons):
        _warm_pythons.append(WarmPython(environment))
        atexit.register(_warm_pythons[-1].close)
    return next(each for each in _warm_pythons if each.can_run_in(environment))


class Command:
    def __init__(self, words, folder, environment, output):
        self._output = output
        with output.open("w") as file:
            self.process = subprocess.Popen(
                words,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def driver(self):
        return psutil.Process(self.process.pid).children()[0]

    def says(self, text):
        until(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output

    def ends(self, status=0):
        assert self.process.wait(300) == status, self.output
        return self.output


class Lab:
    def __init__(self, folder, environment):
        self.folder, self.store, self.cues = folder, folder / "runs" / "tiny", folder / "cues"
        self.cues.mkdir()
        (folder / "tiny.yaml").write_text(SWEEP)
        self.environment = environment | HOOKS | {"GENSWEEP_TEST_CUES": str(self.cues)}
        self._warm = warm_python(self.environment)
        self.commands, self._outputs = [], (folder / f"output-{number}.txt" for number in itertools.count())

    def start(self, *words, program=("-m", "gensweep")):
        words = [sys.executable, *map(str, program), *map(str, words)]
        self.commands.append(Command(words, self.folder, self.environment, next(self._outputs)))
        return self.commands[-1]

    def run(self, *words, status=0):
        # The guard against traffic beyond loopback must see the imports too.
        if not self._warm.can_run_in(self.environment) or (self.cues / "outside").exists():
            return self.start(*words).ends(status)
        output = next(self._outputs)
        assert self._warm.run("gensweep", words, self.folder, self.environment, output) == status, output.read_text()
        return output.read_text()

    def status(self, store=None):
        return json.loads(self.run("status", store or self.store, "--json"))

    def hold(self, epoch):
        (self.cues / "hold").write_text(str(epoch))

    def release(self):
        (self.cues / "hold").unlink()

    def epochs_begun(self):
        log = self.cues / "log"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def held(self, count=1, since=0):
        """Wait until `count` runs stand at the hold, and return their entries in the log."""
        epoch = int((self.cues / "hold").read_text())

        def entries():
            found = [entry for entry in self.epochs_begun()[since:] if entry["epoch"] >= epoch]
            assert found or self.commands[-1].process.poll() is None, self.commands[-1].output
            return found if len(found) >= count else None

        return until(entries)

    def told_of(self, entry):
        """Wait until a held run's status has its epoch, which with --checkpoint-every 0 follows its checkpoint."""

        def latest():
            return json.loads(max(self.store.glob(f"attempts/{entry['run_id']}/0*.status.json")).read_text())

        until(lambda: latest().get("epoch") == entry["epoch"])

    def close(self):
        for command in self.commands:
            if command.process.poll() is None:
                for process in [*command.descendants(), command.process]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                command.process.wait()


def results(store):
    """All of a store's numbers that do not depend on where or when they were made, read as a user would."""
    runs, measures, curves = (pd.read_parquet(store / name) for name in ("runs", "measures", "curves"))
    assert runs.run_id.is_unique
    weights = {
        (row.run_id, file.stem, name): tensor.numpy().tobytes()
        for row in runs.itertuples()
        for file in sorted((store / row.weights).glob("*.pt"))
        for name, tensor in torch.load(file, weights_only=True).items()
    }
    kept = ["run_id", "state", "settings", "epochs", "train_loss", "train_accuracy", "test_loss", "gap"]
    tables = (runs[kept], measures.drop(columns="seconds"), curves.drop(columns="seconds"))
    return [sorted(table.to_csv(index=False, float_format="%r").splitlines()) for table in tables], weights


def snapshot(folder):
    return {path: (path.read_bytes(), os.stat(path).st_mtime_ns) for path in folder.rglob("*") if path.is_file()}

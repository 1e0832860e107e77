"""That the worker does on this GPU what it does on a CPU."""

import math
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from unittest.mock import patch

from gensweep.orchestrator.cluster.identity import ROOT
from gensweep.worker.config import Options, Run
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.run import execute
from gensweep.worker.store import Store, layout
from gensweep.worker.store.store import Result, parse_rows
from gensweep.worker.training.trainer import Trainer
from scripts.gpu_check.rows import Row
from scripts.gpu_check.rungs import LEARNING_RATES
from scripts.gpu_check.setup import Setup

EPOCHS, BURN_IN_STEPS = 2, 10  # SGLD's noise begins in the first epoch, so that the resumed one must repeat it
RESUME_TOLERANCE = 0.02  # of a loss, where kernels do not repeat bit for bit; an epoch lost or repeated is far more


def run_tests(pretend: bool) -> Row:
    """The tests marked `gpu`, or in a rehearsal their twins on the pretend GPU."""
    chosen = ["tests/worker", "-k", "pretend"] if pretend else ["-m", "gpu"]
    words = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-v", "--tb=short", *chosen]
    ended, lines = subprocess.Popen(words, cwd=ROOT.parent, stdout=subprocess.PIPE, text=True), []
    assert ended.stdout
    for line in ended.stdout:  # passed on at once, so that the log names a test that hangs
        print(line, end="", flush=True)
        lines.append(line.strip("= \n"))
    outcome = lines[-1] if lines else "pytest printed nothing"
    return {"outcome": outcome} if ended.wait() == 0 and "passed" in outcome else {"error": outcome}


def prove_group(setup: Setup, group: str) -> Row:
    """The group's smallest network: an unbroken run, and one that is interrupted, resumed and measured."""
    lr = max(LEARNING_RATES)  # so that every group is soon better than chance, which some measures need
    config = replace(setup.configure(group, "small"), lr=lr, max_epochs=EPOCHS, burn_in_steps=BURN_IN_STEPS)
    measured = Run(config, group, requests(MeasureConfig(noise_draws=setup.scale.noise_draws)))
    unbroken, broken = (Store(str(setup.scratch / f"{group}-{name}")) for name in ("unbroken", "broken"))
    expected = _losses(_execute(replace(measured, measures=()), unbroken, setup))
    with _interrupted_after_one_epoch():
        _execute(measured, broken, setup)
    result = _execute(measured, broken, setup)
    run, losses = result["runs"][0], _losses(result)
    resumed_at = broken.status(config.run_id, run["attempt"]).get("resumed_at", 0)
    reasons = [f"{row['measure']} has no value: {row['reason']}" for row in result["measures"] if row["reason"]]
    problems = {
        f"it takes no CUDA graph: {run['note']}": run["step_mode"] != "cuda_graph",
        f"it resumed after epoch {resumed_at}, not 1": resumed_at != 1,
        "its losses differ from an unbroken run's": not _are_close(losses, expected),
        "its loss does not fall": not losses[-1] < losses[0],
        "; ".join(reasons): bool(reasons),
    }
    return {
        **{name: run[name] for name in ("train_accuracy", "test_accuracy", "step_mode", "measure_seconds")},
        "losses": losses,
        "epoch_seconds": [epoch["seconds"] for epoch in result["curves"]],
        "resumed_bit_for_bit": losses == expected,
        "measures": {row["measure"]: row["value"] for row in result["measures"]},
        "error": "; ".join(problem for problem, is_there in problems.items() if is_there) or None,
    }


def _execute(run: Run, store: Store, setup: Setup) -> Result:
    store.create()
    execute(run, Options(store.location, "gpu_check", setup.data))
    return {name: parse_rows(store.read(layout.table_file(name, run.run_id))) for name in layout.SCHEMAS}


def _losses(result: Result) -> list[float]:
    return [epoch["loss"] for epoch in result["curves"]]


def _are_close(losses: list[float], expected: list[float]) -> bool:
    pairs = zip(losses, expected, strict=False)
    return len(losses) == len(expected) and all(math.isclose(*pair, rel_tol=RESUME_TOLERANCE) for pair in pairs)


@contextmanager
def _interrupted_after_one_epoch() -> Iterator[None]:
    train_epoch = Trainer.train_epoch

    def until_interrupted(trainer: Trainer) -> None:
        if trainer.losses:
            raise KeyboardInterrupt
        train_epoch(trainer)

    with patch.object(Trainer, "train_epoch", until_interrupted), suppress(KeyboardInterrupt):
        yield

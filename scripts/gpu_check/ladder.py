"""A rung's pace, which counts only if its losses are those of plain float32 steps."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing.synchronize import Barrier
from threading import BrokenBarrierError

import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.networks import build_network
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.training.graph import use_graph
from gensweep.worker.training.steps import Steps
from scripts.gpu_check.loops import Loop
from scripts.gpu_check.rows import FORK, Row
from scripts.gpu_check.rungs import Rung
from scripts.gpu_check.setup import Setup
from scripts.gpu_check.stacked import stacked_steps

# How far a loss may be from float32's, as a share of its fall. The next learning rate's is farther.
TOLERANCE = {"float32": 0.05, "tf32": 0.1, "bf16": 0.1}
_barrier: Barrier  # among the processes of one rung, which inherit it


def time_rung(setup: Setup, rung: Rung, config: RunConfig) -> Row:
    """`step_seconds` is the GPU's time for one step of one run."""
    if rung.sharing == "processes":
        parts = _in_processes(setup, rung, config)
    else:
        parts = [_time(setup, rung, config, rung.learning_rates, lambda: None)]
    errors = [error for part in parts for error in part["loss_errors"]]
    is_right = all(error <= TOLERANCE[rung.precision] for error in errors)
    return {
        "step_seconds": 1 / sum(1 / part["step_seconds"] for part in parts),
        "loss_errors": errors,
        "why_eager": next((part["why_eager"] for part in parts if part["why_eager"]), None),
        "error": None if is_right else "its losses are not those of plain float32 steps",
    }


def loss_error(found: tuple[float, float], expected: tuple[float, float]) -> float:
    """The rounds' mean distance, as a share of the fall from the first to the second."""
    return sum(abs(a - b) for a, b in zip(found, expected, strict=True)) / 2 / abs(expected[0] - expected[1])


def _time(setup: Setup, rung: Rung, config: RunConfig, rates: Sequence[float], meet: Callable[[], object]) -> Row:
    with setup.gpu():
        examples = setup.examples()[0]
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = rung.benchmark, not rung.benchmark
        ours = replace(config, precision=rung.precision)
        if rung.sharing == "stacked":
            loop = Loop(stacked_steps(ours, rates, examples))
        else:
            loop = Loop(*(_steps(rung, replace(ours, lr=rate), examples) for rate in rates))
        reasons = [use_graph(steps) for steps in loop.members if examples.device.type == "cuda"]
        losses = loop.fit_one_batch(setup.scale)
        meet()
        pace = loop.pace(setup.scale)
        meet()
        # Last, because torch keeps the kernel that it first chose for a shape, with `benchmark` or without.
        use_repeatable_float32()
        plain = (_steps(Rung("plain"), replace(config, lr=rate), examples) for rate in rates)
        expected = [Loop(steps).fit_one_batch(setup.scale)[0] for steps in plain]
    return {
        "step_seconds": pace / len(rates),
        "loss_errors": list(map(loss_error, losses, expected)),
        "why_eager": next(filter(None, reasons), None),
    }


def _steps(rung: Rung, config: RunConfig, examples: Examples) -> Steps:
    network = build_network(config, examples.device)
    if not rung.channels_last:
        network.to(memory_format=torch.contiguous_format)
        network.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    if rung.compile:
        network.compile(fullgraph=True, dynamic=False)
    return Steps(config, network, examples)


def _in_processes(setup: Setup, rung: Rung, config: RunConfig) -> list[Row]:
    global _barrier
    _barrier = FORK.Barrier(len(rung.learning_rates))
    with ProcessPoolExecutor(_barrier.parties, FORK) as pool:
        jobs = [pool.submit(_time_beside_others, setup, rung, config, rate) for rate in rung.learning_rates]
    return [part for job in jobs if (part := job.result())]


def _time_beside_others(setup: Setup, rung: Rung, config: RunConfig, rate: float) -> Row | None:
    """None if another process has failed, whose error is the one to report."""
    try:
        return _time(setup, rung, config, [rate], _barrier.wait)
    except BrokenBarrierError:
        return None
    except BaseException:
        _barrier.abort()  # or the others would wait for ever
        raise

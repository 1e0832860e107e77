"""The paces beside the ladder's: the two baselines', and each group's as gensweep trains and measures it today."""

import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import means_up_to
from gensweep.worker.measures.example_gradients.layerwise import layerwise_sums
from gensweep.worker.precision import switches
from gensweep.worker.training.trainer import Trainer
from scripts.benchmark.baselines import Baseline, Resident, Tutorial
from scripts.benchmark.cases import GROUPS, SIZES
from scripts.benchmark.timing import seconds
from scripts.gpu_check.loops import Loop
from scripts.gpu_check.rows import Row
from scripts.gpu_check.setup import Scale, Setup

MOST_WORKERS = 16


def time_groups(setup: Setup) -> Row:
    examples, brief = setup.examples()[0], replace(setup.scale, timed_seconds=setup.scale.timed_seconds / 4)
    return {
        f"{group} {size}": _time_ours(setup.configure_timed(group, size), examples, brief)
        for group in GROUPS
        for size in SIZES
    }


def _time_ours(config: RunConfig, examples: Examples, scale: Scale) -> Row:
    """Seconds for a step, and for one example in a milestone check and in a gradient measure."""
    trainer = Trainer(config, examples)
    step_seconds, network = Loop(trainer.steps).pace(scale), trainer.network.eval()
    part = trainer.steps.examples.first(max(1, scale.timed_images // config.views))
    passes: dict[str, Callable[[], object]] = {
        "check_seconds": partial(means_up_to, math.inf, "loss", network, part),
        "gradient_seconds": lambda: list(layerwise_sums(network, part, torch.arange(len(part), device=part.device))),
    }
    paces = {name: min(seconds(work) for _ in range(2)) / len(part) for name, work in passes.items()}
    return {"step_seconds": step_seconds, **paces, "why_eager": trainer.why_eager}


def time_baseline(setup: Setup, kind: str, config: RunConfig) -> Row:
    """At torch's own defaults, under which convolutions use TF32. A tutorial is tried with and without workers."""
    images, device = load_images("cifar10", setup.data)[0], torch.device("cuda")
    if kind == "resident":
        loops: list[Baseline] = [Resident(config, images, device, channels_last=False)]
    else:
        loops = [Tutorial(config, images, device, n) for n in (0, min(MOST_WORKERS, len(os.sched_getaffinity(0))))]
    step_seconds = min(_pace(loop, setup.scale) for loop in loops)
    loops[-1].check()  # which starts its workers, and loads its kernels
    return {
        "step_seconds": step_seconds,
        "check_seconds": seconds(loops[-1].check) / len(images.train_labels),
        "tf32_convolutions": switches()[1] == "tf32",
    }


def _pace(loop: Baseline, scale: Scale) -> float:
    batches = iter(loop.training())
    loop.train(islice(batches, scale.timed_steps))  # to warm up
    deadline, count = time.perf_counter() + scale.timed_seconds, 0

    def until_deadline() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        nonlocal count
        for count, batch in enumerate(batches, start=1):  # noqa: B007
            yield batch
            if time.perf_counter() > deadline:
                return

    return seconds(lambda: loop.train(until_deadline())) / count

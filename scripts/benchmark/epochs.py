"""Seconds an epoch, the milestone check included: ours and the baselines', taking turns."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import to_device
from gensweep.worker.data.sources import Images
from gensweep.worker.device import prepare_device
from gensweep.worker.evaluation import evaluation_batch, means_up_to
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.networks import build_network
from gensweep.worker.training.trainer import Trainer
from scripts.benchmark.baselines import Resident, Tutorial
from scripts.benchmark.cases import first
from scripts.benchmark.timing import peak_megabytes, seconds, spread

LEAST_BATCHES = 4


def time_epochs(config: RunConfig, data: str | None, budget: float, repeats: int) -> dict[str, Any]:
    """A loop that would take well over `budget` seconds gets an epoch of fewer images, and its time is scaled up."""
    device, (images, _) = prepare_device(), load_images(config.dataset_spec, data)
    total, examples = len(images.train_labels), to_device(images, device)[0]

    def ours(part: Images) -> Trainer:
        return Trainer(config, examples.first(len(part.train_labels)))

    def our_epoch(part: Images) -> Callable[[], object]:
        trainer = ours(part)
        return trainer.train_epoch if len(part.train_labels) == total else partial(trainer.steps.run_epoch, 1)

    def fitted(make: Callable[[Images], Callable[[], object]]) -> tuple[Callable[[], object], int]:
        count = LEAST_BATCHES * config.batch_size
        while True:
            epoch = make(first(count, images))
            epoch()
            if count == total or ((taken := seconds(epoch)) > budget / 2 and taken * total / count > 2 * budget):
                return epoch, count
            fitting = math.ceil(count * budget / taken / config.batch_size) * config.batch_size
            count = total if 2 * fitting >= total else fitting

    loops = {"ours": fitted(our_epoch)}
    megabytes = peak_megabytes()
    loops["resident"] = fitted(lambda part: Resident(config, part, device, channels_last=False).epoch)
    if config.model != "mlp":
        loops["resident_channels_last"] = fitted(lambda part: Resident(config, part, device, channels_last=True).epoch)
    _, count = fitted(lambda part: Tutorial(config, part, device, workers=0).epoch)
    workers, tutorial = _best_tutorial(config, first(count, images), device)
    loops["tutorial"] = tutorial.epoch, count
    # An epoch's check is nearly free while the loss is high. This is what it costs in the last epochs.
    trainer = ours(first(loops["ours"][1], images))
    loops["full_check"] = (
        lambda: means_up_to(math.inf, "loss", trainer.network.eval(), trainer.steps.examples)["loss"],
        loops["ours"][1],
    )

    times: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(repeats):
        for name, (epoch, count) in loops.items():
            times[name].append(seconds(epoch) * total / count)
    if loops["ours"][1] < total:
        # The check reads whole batches, so on a part it would read far more than the share that it reads of an epoch.
        read = config.milestone / loops["full_check"][0]() + evaluation_batch(device) / total  # type: ignore[operator]
        times["ours"] = [steps + read * check for steps, check in zip(times["ours"], times["full_check"], strict=True)]
    return {
        "seconds": {name: spread(values) for name, values in times.items()},
        "share_timed": {name: count / total for name, (_, count) in loops.items()},
        "tutorial_workers": workers,
        "peak_megabytes": megabytes,
        "operations": _operations(config, trainer.steps.examples) * total,
        "step_mode": "cuda_graph" if trainer.steps.replay else "eager",
    }


def _best_tutorial(config: RunConfig, images: Images, device: torch.device) -> tuple[int, Tutorial]:
    def tried(workers: int) -> tuple[float, int, Tutorial]:
        tutorial = Tutorial(config, images, device, workers)
        if workers:
            iter(tutorial.training()), iter(tutorial.evaluation())  # which starts them
        return seconds(tutorial.epoch), workers, tutorial

    return min(tried(workers) for workers in (0, 1, 2, 4, 8, 16) if workers <= len(os.sched_getaffinity(0)))[1:]


def _operations(config: RunConfig, examples: Examples) -> int:
    """Of the matrix products and convolutions in one example's forward and backward pass."""
    inputs, _ = next(examples.batches(1))
    network = build_network(config, examples.device).eval()
    with FlopCounterMode(display=False) as counter:
        averaged_outputs(network, inputs).sum().backward()
    return counter.get_total_flops()

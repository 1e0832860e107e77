"""Whether memory stays flat over epochs, and from run to run in one process."""

import tempfile
from dataclasses import replace

import psutil
import torch

from gensweep.worker.config import Options, Run, RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.run import execute
from gensweep.worker.training.trainer import Trainer

CONFIG = RunConfig(dataset="digits", optimizer="sgld", lr=0.003, width=4, depth=1, augment=True, crop_padding=1)


def watch_memory(epochs: int = 40, runs: int = 10) -> dict[str, list[float]]:
    """Megabytes after each. Small images, so that many epochs and whole runs fit into seconds."""
    trainer = Trainer(CONFIG, to_device(load_images("digits")[0], prepare_device())[0])
    over_epochs, over_runs = [], []
    for _ in range(epochs):
        trainer.train_epoch()
        over_epochs.append(_megabytes())
    with tempfile.TemporaryDirectory() as store:
        for seed in range(runs):
            run = Run(replace(CONFIG, seed=seed, max_epochs=4), "all", requests(MeasureConfig(noise_draws=4)))
            execute(run, Options(store, "benchmark"))
            over_runs.append(_megabytes())
    return {"epochs": over_epochs, "runs": over_runs}


def _megabytes() -> float:
    return (torch.cuda.memory_reserved() if torch.cuda.is_available() else psutil.Process().memory_info().rss) / 1e6

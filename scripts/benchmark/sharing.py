"""Epochs an hour when several runs, each a process, share the device: what --runs-per-gpu would gain."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from threading import Barrier

import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.training.trainer import Trainer


def epochs_an_hour(config: RunConfig, data: str | None, runs: int, duration: float) -> float:
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(runs, context) as pool:
        start = manager.Barrier(runs)
        return sum(job.result() for job in [pool.submit(_train, config, data, start, duration) for _ in range(runs)])


def _train(config: RunConfig, data: str | None, start: Barrier, duration: float) -> float:
    torch.set_num_threads(1)
    try:
        train = to_device(load_images(config.dataset, data)[0], prepare_device())[0]
        part = train if train.device.type == "cuda" else train.first(512)
        trainer = Trainer(config, part)
        trainer.train_epoch()
    except BaseException:
        start.abort()  # or the others would wait for ever
        raise
    start.wait()
    started, epochs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < duration:
        trainer.train_epoch()
        epochs += 1
    return epochs * len(part) / len(train) / elapsed * 3600

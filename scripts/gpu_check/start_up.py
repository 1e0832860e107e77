"""What a run costs before its first step. On a GPU each has a new process."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.training.trainer import Trainer


def time_start_up(config: RunConfig, data: str) -> dict[str, float]:
    started = time.perf_counter()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_begin, config, data).result()
        return {"run_seconds": time.perf_counter() - started}


def _begin(config: RunConfig, data: str) -> None:
    torch.set_num_threads(1)
    Trainer(config, to_device(load_images(config.dataset_spec, data)[0], prepare_device())[0])

"""The memory that a run cannot do without, for --dry-run to warn of one that cannot fit."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import psutil
import torch
from rich.filesize import decimal

from gensweep.orchestrator.costs.runtime import trained_on
from gensweep.orchestrator.jobs.job import Job
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import Run, RunConfig
from gensweep.worker.data.cache import describe, load_tensors
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.sources import SOURCES
from gensweep.worker.memory import example_bytes
from gensweep.worker.networks import NETWORKS, architecture, build_network, count_parameters

# Beside the weights and their gradient, in tensors as large. A user's optimiser may keep none.
OPTIMIZER_COPIES = {"adam": 4, "adamw": 4, "sgld": 4}


def memory_forecast(job: Job, runs: Sequence[Run]) -> Iterator[str]:
    torch.set_num_threads(1)  # on a busy machine, more would spend seconds waiting for each other
    needs = {run.config: run_bytes(run.config, job.options.data) for run in runs}
    largest = max(needs, key=needs.__getitem__)
    yield f"Memory: about {decimal(needs[largest])} on its device for the largest run ({_size(largest)})."
    room, place = _room(job)
    if too_large := sum(need > room for need in needs.values()):
        yield (
            f"Warning: {counted(too_large, 'run')} cannot fit in the {decimal(room)} of {place}; train on a device "
            "with more memory, or lower `batch_size`, `views`, `image_size` or the network's size."
        )


def run_bytes(config: RunConfig, data: str | None) -> int:
    """Its images, its weights and one training step. Evaluation and measures shrink their batches to what is left."""
    info = describe(config.dataset_spec, data)
    height, width, channels = info.shape
    images = info.train_examples
    if config.dataset not in SOURCES:  # it has been loaded already
        images += len(load_tensors(config.dataset_spec, data)[0].test.targets)
    if config.train_size or config.random_labels or config.confusion_size:
        images += trained_on(config, info)  # a copy
    copies = 2 + OPTIMIZER_COPIES.get(config.optimizer, bool(config.momentum))
    batch = min(config.batch_size, trained_on(config, info)) * config.views
    activations = batch * _image_bytes(architecture(config), info) // (2 if config.precision == "bf16" else 1)
    return 4 * (images * height * width * channels + copies * count_parameters(config, info)) + activations


@cache
def _image_bytes(config: RunConfig, info: DatasetInfo) -> int:
    # `meta` spares this machine the memory, but takes seconds to load, and a user's network may not run on it.
    is_large = count_parameters(config, info) > 10**7 or math.prod(info.shape) > 10**5
    with torch.device("meta" if is_large and config.model in NETWORKS else "cpu") as device:
        network = build_network(config, device, info)
        return example_bytes(network, torch.ones(2, *info.shape).movedim(-1, 1), backward=True)


def _room(job: Job) -> tuple[int, str]:
    if job.options.device == "cpu" or not torch.cuda.is_available():
        return psutil.virtual_memory().total, "this machine's memory"
    gpu = torch.cuda.get_device_properties(0)
    share = f"1/{job.options.runs_per_gpu} of " if job.options.runs_per_gpu > 1 else ""
    return gpu.total_memory // job.options.runs_per_gpu, f"{share}this machine's {gpu.name}"


def _size(config: RunConfig) -> str:
    settings = config.settings()
    sizes = (f"{name} {settings[name]}" for name in ("width", "depth", "batch_size") if name in settings)
    return ", ".join([config.model, *sizes])

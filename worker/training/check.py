"""Before any run trains, refuse settings, or code of the user's, that would fail in one.

Runs that are alike share one cheap trial, with small batches. Only where that fails is the run tried as it is, and
that decides.
"""

import math
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from dataclasses import replace

import torch

from gensweep.errors import InputError, StoreError
from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import describe, load_tensors
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.sources import SOURCES
from gensweep.worker.data.stored import is_downloaded
from gensweep.worker.data.suitability import check_suitability
from gensweep.worker.networks import NETWORKS
from gensweep.worker.seeds import seeded
from gensweep.worker.task import LOSSES
from gensweep.worker.training.optimizers import OPTIMIZERS
from gensweep.worker.training.schedule import own_schedule
from gensweep.worker.training.trial import CPU, GPU, Fault, Trial, Workload

CHEAP_PIXELS = 1 << 15  # or tokens, or features, in a batch of a cheap trial
CHEAP_SIZES = (3, 7, 31, 127)  # primes, so that a network that needs a multiple of something is tried at its real size


def check_runs(configs: Iterable[RunConfig], data: str | None = None, device: str = "auto") -> None:
    """Raise an InputError that says why, if one of the runs cannot train. `device` is "auto", "cpu" or "gpu"."""
    configs = list(configs)
    for config in configs:
        check_suitability(config, describe(config.dataset_spec, data))
        if config.arguments("schedule"):
            with redirect_stdout(sys.stderr):
                own_schedule(config)
    gpu_is_here = device != "cpu" and torch.cuda.device_count() > 0
    runs_on = GPU if gpu_is_here or device == "gpu" else CPU
    # Seeded, so that the verdict is the same every time. What a network prints must not get into --json.
    with seeded(0, CPU), redirect_stdout(sys.stderr):
        for (small, info), workloads in _alike(configs, data).items():
            with Trial(small, info, CPU, _cheap_size(small, info)) as trial:
                if _is_built_in(small) and not trial.fault(Workload(replace(small, batch_size=1))):
                    continue  # nothing but a batch of one can fail these
                workloads = _with_counts(workloads, data, runs_on)
                doubtful = [workload for workload in workloads if trial.fault(workload)]
            for workload in doubtful:
                fault = _real_fault(workload, info, CPU)
                if fault and gpu_is_here:  # only now, since this process then holds some of the GPU's memory
                    fault = _real_fault(workload, info, GPU)
                if fault and (gpu_is_here or not _may_need_a_gpu(fault, device)):
                    raise InputError(fault.sentence) from fault.error


def _alike(configs: Iterable[RunConfig], data: str | None) -> dict[tuple[RunConfig, DatasetInfo], list[Workload]]:
    """The runs without the settings that cannot make them fail, by the small run that can stand in for them."""
    rates: dict[RunConfig, set[float]] = defaultdict(set)
    for config in configs:
        rates[_essentials(config)].add(config.lr)
    groups = defaultdict(list)
    for config, its_rates in rates.items():
        small = replace(config, batch_size=1, train_size=None, confusion_size=0, schedule="constant")
        if config.model in NETWORKS:
            small = replace(small, width=min(config.width, 2), depth=1, dropout=0)
        if config.optimizer in OPTIMIZERS:
            small = replace(small, momentum=0, weight_decay=0, temperature=None)
        groups[small, describe(config.dataset_spec, data)].append(Workload(config, tuple(sorted(its_rates))))
    return groups


def _essentials(config: RunConfig) -> RunConfig:
    """A user's schedule is left out: it has been tried for the real count of epochs, and need not take another."""
    if config.arguments("schedule"):
        own = tuple((key, value) for key, value in config.own if not key.startswith("schedule."))
        config = replace(config, schedule="constant", own=own)
    config = replace(config, seed=0, data_seed=None, order_seed=None, random_labels=0)
    return replace(config, lr=RunConfig.lr, milestone=0, max_epochs=2, warmup_epochs=min(config.warmup_epochs, 1))


def _is_built_in(config: RunConfig) -> bool:
    return (
        config.model in NETWORKS and config.optimizer in OPTIMIZERS and config.loss in LOSSES and not config.objective
    )


def _cheap_size(config: RunConfig, info: DatasetInfo) -> int:
    pixels = (math.prod(info.shape[:2]) if info.has_images else info.input_size) * config.views
    return max((size for size in CHEAP_SIZES if size * pixels <= CHEAP_PIXELS), default=CHEAP_SIZES[0])


def _with_counts(workloads: list[Workload], data: str | None, runs_on: torch.device) -> list[Workload]:
    """With the sizes of their training and test sets, where those are known. They all have the same data set."""
    dataset, train, test = workloads[0].config.dataset_spec, None, None
    if is_downloaded(dataset, data):  # none of their test sets leaves a batch of one
        train = SOURCES[dataset.name].info.train_examples
    else:
        with suppress(InputError, StoreError):  # the data may be only on the nodes, which report what is amiss
            tensors = load_tensors(dataset, data)[0]
            train, test = len(tensors.train.targets), len(tensors.test.targets)

    def trained_on(config: RunConfig) -> int | None:
        return config.train_size + config.confusion_size if config.train_size else train

    return [replace(w, train_count=trained_on(w.config), test_count=test, runs_on=runs_on) for w in workloads]


def _real_fault(workload: Workload, info: DatasetInfo, device: torch.device) -> Fault | None:
    with seeded(0, device), Trial(workload.config, info, device) as trial:
        return trial.fault(workload)


def _may_need_a_gpu(fault: Fault, device: str) -> bool:
    """A cluster's head may have no GPU, and cannot then judge code that works only on one."""
    if fault.error is None or fault.is_of_one_size or device == "cpu":
        return False
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(fault.error.__traceback__)}
    return device == "gpu" or torch.cuda.__name__ in modules

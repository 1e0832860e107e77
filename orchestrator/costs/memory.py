"""The memory that a run cannot do without."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import torch

from gensweep.orchestrator.costs.sizes import size_of, trained_on
from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import describe, load_tensors
from gensweep.worker.data.examples import RESIDENT_SHARE
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.sources import SOURCES
from gensweep.worker.inputs import map_inputs, tensors_of
from gensweep.worker.memory import example_bytes
from gensweep.worker.networks import NETWORKS, architecture, build_network, count_parameters

# Beside the weights and their gradient, in tensors as large. A user's optimiser may keep none.
OPTIMIZER_COPIES = {"adam": 4, "adamw": 4, "sgld": 4}


def run_bytes(config: RunConfig, data: str | None, gpu_bytes: float = math.inf) -> int:
    """Its examples, its weights and one training step. Evaluation and measures shrink their batches to what is left."""
    info = describe(config.dataset_spec, data)
    copies = 2 + OPTIMIZER_COPIES.get(config.optimizer, bool(config.momentum))
    batch = min(config.batch_size, trained_on(config, info)) * config.views
    activations = batch * _activation_bytes(architecture(config), info) // (2 if config.precision == "bf16" else 1)
    return _data_bytes(config, data, gpu_bytes) + 4 * copies * count_parameters(config, info) + activations


def without_smaller(configs: Iterable[RunConfig]) -> list[RunConfig]:
    """Without each built-in network that another matches in both width and depth: sizing one takes a step of it."""
    kinds: dict[object, list[RunConfig]] = defaultdict(list)
    for config in configs:
        kinds[size_of(replace(config, width=1, depth=1) if config.model in NETWORKS else config)].append(config)
    kept = []
    for alike in kinds.values():
        deepest = 0
        for config in sorted(alike, key=lambda config: (config.width, config.depth), reverse=True):
            if config.depth > deepest:
                kept.append(config)
                deepest = config.depth
    return kept


def _data_bytes(config: RunConfig, data: str | None, gpu_bytes: float) -> int:
    """A set that would take too much of the GPU is streamed, and so takes none."""
    info = describe(config.dataset_spec, data)
    each = sum(tensor.nbytes for tensor in tensors_of(info.some_inputs(1)))
    if not info.has_classes:
        each += info.repeated_sample(1).targets.nbytes
    most = RESIDENT_SHARE * gpu_bytes
    count = 0
    if each * info.train_examples <= most:
        count += info.train_examples
        if config.draws_training_set:
            count += trained_on(config, info)  # a copy
    if config.dataset not in SOURCES:  # it has been loaded already
        test_count = len(load_tensors(config.dataset_spec, data)[0].test.targets)
        if each * test_count <= most:
            count += test_count
    return each * count


@cache
def _activation_bytes(config: RunConfig, info: DatasetInfo) -> int:
    # `meta` spares this machine the memory, but takes seconds to load, and a user's network may not run on it.
    is_large = count_parameters(config, info) > 10**7 or info.input_size > 10**5
    inputs = torch.ones(2, *info.shape).movedim(-1, 1) if info.has_images else info.some_inputs(2)  # channels last
    with torch.device("meta" if is_large and config.model in NETWORKS else "cpu") as device:
        network = build_network(config, device, info)
        return example_bytes(network, map_inputs(lambda tensor: tensor.to(device), inputs), backward=True)

"""Puts the pretend GPU in the place of `torch.cuda`, and takes it away again."""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo  # torch imports it at first need, and it would keep what it then found in `torch.cuda`

from tests.pretend_cuda.calls import Calls
from tests.pretend_cuda.dispatch import Dispatcher
from tests.pretend_cuda.generators import Generator
from tests.pretend_cuda.gpu import Gpu
from tests.pretend_cuda.graphs import Graph

NAME, MAJOR, MINOR = "pretend GPU", 9, 0  # the compute capability of an H100


@dataclass
class Stream:
    """Everything runs at once and in order, so all streams are one."""

    device_index = 0

    def wait_stream(self, other):
        pass


class _OnDevice(nullcontext):
    """There is only one to choose. A class, as torch tests for instances of it."""


@contextmanager
def pretend_cuda():
    """Within it, this thread has one CUDA device. Gives that device's `Gpu`."""
    gpu = Gpu()
    with (
        patch.multiple(torch.cuda, **_device(gpu), **_graphs(gpu), **_random(gpu.generator), **_memory(gpu.memory)),
        patch.object(torch, "Generator", Generator),
        patch.object(torch.accelerator, "current_accelerator", lambda check_available=False: None),
        Calls(),
        Dispatcher(gpu),
    ):
        yield gpu


def _device(gpu):
    def properties(device=None):
        return SimpleNamespace(name=NAME, major=MAJOR, minor=MINOR, total_memory=gpu.memory.total)

    return {
        "is_available": lambda: True,
        "is_bf16_supported": lambda including_emulation=True: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": _OnDevice,
        "get_device_name": lambda device=None: NAME,
        "get_device_capability": lambda device=None: (MAJOR, MINOR),
        "get_device_properties": properties,
        "synchronize": lambda device=None: gpu.wait("synchronize"),
    }


def _graphs(gpu):
    return {
        "Stream": Stream,
        "current_stream": lambda device=None: Stream(),
        "default_stream": lambda device=None: Stream(),
        "stream": nullcontext,
        "CUDAGraph": lambda: Graph(gpu),
        "graph": lambda graph, **options: graph.capture(),
        "is_current_stream_capturing": lambda: gpu.capturing is not None,
    }


def _random(generator):
    return {
        "default_generators": (generator,),
        "manual_seed": generator.manual_seed,
        "manual_seed_all": generator.manual_seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: generator.set_state(state),
    }


def _memory(memory):
    return {
        "memory_allocated": lambda device=None: memory.live,
        "memory_reserved": lambda device=None: memory.live,
        "max_memory_allocated": lambda device=None: memory.peak,
        "max_memory_reserved": lambda device=None: memory.peak,
        "reset_peak_memory_stats": lambda device=None: memory.reset_peak(),
        "mem_get_info": lambda device=None: (memory.free, memory.total),
        "empty_cache": lambda: None,  # it has no cache
    }

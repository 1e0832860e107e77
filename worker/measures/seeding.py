"""The process's random numbers, which a user's network may draw from even in evaluation mode."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds the generators of torch, numpy and Python, and puts them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [device] if device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus):
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def next_draws(device: torch.device) -> tuple[float, ...]:
    """A number from each of those generators. After one seed, other numbers show that something drew in between."""
    return random.random(), np.random.random(), torch.rand(()).item(), torch.rand((), device=device).item()

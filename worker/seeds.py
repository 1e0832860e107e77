"""Every random draw comes from the run's seed and a label, so no draw depends on what was drawn before it."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derived_seed(seed: int, *labels: object) -> int:
    return int.from_bytes(hashlib.sha256(repr((seed, *labels)).encode()).digest()[:7])


def generator(seed: int, *labels: object, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derived_seed(seed, *labels))


def seed_process(seed: int, device: torch.device) -> None:
    """Seeds the generators of torch, numpy and Python, from any of which a user's code may draw."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """As `seed_process`, and puts the generators back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            seed_process(seed, device)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def next_draws(device: torch.device) -> tuple[float, ...]:
    """A number from each of those generators. After one seed, other numbers show that something drew in between."""
    return random.random(), np.random.random(), torch.rand(()).item(), torch.rand((), device=device).item()

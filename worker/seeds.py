"""Every random draw comes from the run's seed and a label, so no draw depends on what was drawn before it."""

import hashlib

import torch


def derived_seed(seed: int, *labels: object) -> int:
    return int.from_bytes(hashlib.sha256(repr((seed, *labels)).encode()).digest()[:7])


def generator(seed: int, *labels: object, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derived_seed(seed, *labels))

"""Seeded shuffles and resamples. They move whole units; a unit's runs are adjacent, and units come in order of size."""

import math
from functools import lru_cache
from itertools import permutations

import numpy as np

SEED = 2021
LEAST_UNITS = 8  # fewer are too few to resample
ENUMERATED = 7  # up to this many runs, every order is tried


@lru_cache(maxsize=2)  # a group's measures mostly have the same runs
def shuffles(sizes: tuple[int, ...], draws: int, seed: int = SEED) -> np.ndarray:
    """(draws, runs): whose measure each run gets. The first draw is the runs as they are.

    Units swap with others of their size, and each is shuffled within.
    """
    if len(sizes) == sum(sizes) <= ENUMERATED:
        return np.array(list(permutations(range(len(sizes))))).reshape(math.factorial(len(sizes)), -1)
    random = np.random.default_rng([seed, 0])
    parts, start = [], 0
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        units = random.permuted(np.tile(np.arange(count, dtype=np.int32), (draws, 1)), axis=1)
        within = random.permuted(np.tile(np.arange(size, dtype=np.int32), (draws, count, 1)), axis=2)
        parts.append((start + int(size) * units[..., None] + within).reshape(draws, -1))
        start += int(size * count)
    orders = np.concatenate(parts, axis=1)
    orders[0] = np.arange(start)
    return orders


@lru_cache(maxsize=2)
def resamples(sizes: tuple[int, ...], draws: int, seed: int = SEED) -> np.ndarray:
    """(runs, draws): how often each run is drawn, when as many units are drawn as there are, with replacement."""
    random = np.random.default_rng([seed, 1])
    drawn = random.integers(len(sizes), size=(draws, len(sizes))) * draws + np.arange(draws)[:, None]
    times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(len(sizes), draws)
    return np.repeat(times.astype(np.float32), sizes, axis=0)

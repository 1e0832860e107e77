"""Made-up studies whose truth is known. `python -m tests.analysis.simulated_planning` prints docs/planning.md's tables.

In all of them the gap and the measures follow the hyper-parameters.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

from gensweep.analysis.findings.ceilings import _from_seeds
from gensweep.analysis.statistics import kendall_tau
from gensweep.analysis.statistics.ceiling import ceiling_from_noise, ceiling_without_noise, sampling_variance


def grid_of(levels):
    return np.array(list(product(*map(range, levels))))


def following(grid, random):
    """An effect for each level of each hyper-parameter and a little interaction, with variance 1."""
    values = sum(random.normal(size=column.max() + 1)[column] for column in grid.T)
    values = values + 0.5 * random.normal(size=len(grid))
    return (values - values.mean()) / values.std()


def noisy_gaps(kind, seeds, share, random):
    """Each run's configuration and true gap, and 41 draws of its observed gap."""
    grid = grid_of((5, 3, 3))
    truth, spread = following(grid, random), np.ones(len(grid))
    if kind == "two clusters":
        truth = truth + 20 * (grid[:, 0] < 2)
    if kind == "skewed gaps":
        truth = np.exp(1.5 * truth)
    if kind == "uneven noise":
        spread = np.array([0.2, 0.6, 1.6])[grid[:, 1]]
    sizes = {"1 to 5": random.integers(1, 6, len(grid)), "3 of a fifth": 1 + 2 * (np.arange(len(grid)) % 5 == 2)}
    configurations = np.repeat(np.arange(len(grid)), sizes.get(seeds, seeds))
    shape = (41, len(configurations))
    noise = random.standard_t(2, shape) if kind == "heavy-tailed noise" else random.normal(size=shape)
    gaps = truth[configurations] + np.sqrt(share / (1 - share)) * spread[configurations] * noise
    return configurations, truth[configurations], np.round(gaps) if kind == "tied gaps" else gaps


def ceilings_with_seeds(kind, seeds, share, count):
    rows = []
    for trial in range(count):
        configurations, truth, (gap, *others) = noisy_gaps(kind, seeds, share, np.random.default_rng(trial))
        ceiling = _from_seeds(gap, configurations)
        dominates = ceiling < ceiling_without_noise(gap, configurations) / 2
        rows.append((np.mean([kendall_tau(truth, each) for each in others]), ceiling, dominates))
    return pd.DataFrame(rows, columns=["true", "found", "dominates"])


def ceilings_of_a_test_set(examples, correlation, count):
    """One seed each, and no noise but the test set's. A run shares an example's luck with probability √correlation."""
    rows = []
    for trial in range(count):
        random = np.random.default_rng(trial)
        accuracy = 0.8 + 0.01 * following(grid_of((5, 3, 3)), random)
        scores = []
        for _ in range(11):
            shared, own, coin = random.random(examples), *random.random((2, len(accuracy), examples), np.float32)
            scores.append((np.where(coin < correlation**0.5, shared, own) < accuracy[:, None]).mean(axis=1))
        seen, apart = scores.pop(), np.arange(len(accuracy))
        ceiling = ceiling_from_noise(1 - seen, sampling_variance(seen, examples), apart)
        dominates = ceiling < ceiling_without_noise(seen, apart) / 2
        rows.append((np.mean([kendall_tau(accuracy, each) for each in scores]), ceiling, dominates))
    return pd.DataFrame(rows, columns=["true", "found", "dominates"])


def heading(*names):
    print("\n|", " | ".join(names), "|\n" + "| --- " * len(names) + "|")


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ceiling_tables():
    def cells(rows):
        error = np.sqrt(np.mean((rows.found - rows.true) ** 2))
        return f"{rows.true.mean():.2f}", f"{rows.found.mean():.2f}", f"{error:.2f}", f"{rows.dominates.mean():.0%}"

    results = "true ceiling", "mean estimate", "RMS error", "noise dominates"
    heading("gaps and noise", "seeds", *results)
    cases = [("normal", 2, 0.1), ("normal", 2, 0.3), ("normal", 2, 0.8), ("normal", 4, 0.3), ("normal", 4, 0.8)]
    cases += [("normal", 4, 0.9999), ("normal", "1 to 5", 0.3), ("normal", "3 of a fifth", 0.3)]
    kinds = "two clusters", "skewed gaps", "tied gaps", "uneven noise", "heavy-tailed noise"
    for kind, seeds, share in cases + [(kind, 3, 0.3) for kind in kinds]:
        line(kind, seeds, *cells(ceilings_with_seeds(kind, seeds, share, 200)))
    heading("test examples", "correlation of errors", *results)
    for examples, correlation in (300, 0.5), (2000, 0.5), (10_000, 0.5), (2000, 0.2), (2000, 0.8):
        line(f"{examples:,}", correlation, *cells(ceilings_of_a_test_set(examples, correlation, 100)))


TABLES = {"ceiling": ceiling_tables}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()

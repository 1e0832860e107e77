"""Made-up studies whose truth is known. `python -m tests.analysis.simulated_planning` prints docs/planning.md's tables.

In all of them the gap and the measures follow the hyper-parameters.
"""

import logging
import sys
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from gensweep import evaluate
from gensweep.analysis.findings.ceilings import _from_seeds
from gensweep.analysis.findings.leaders import compare
from gensweep.analysis.findings.next_runs import plan_next_runs
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.statistics import kendall_tau
from gensweep.analysis.statistics.ceiling import ceiling_from_noise, ceiling_without_noise, sampling_variance
from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.near_copies import near_copies
from gensweep.analysis.statistics.power import USEFUL_TAU, chance_of_showing, tau_to_beat_chance


def grid_of(levels):
    return np.array(list(product(*map(range, levels))))


def following(grid, random, standardise=True):
    """An effect for each level of each hyper-parameter and a little interaction."""
    values = sum(random.normal(size=column.max() + 1)[column] for column in grid.T)
    values = values + 0.5 * random.normal(size=len(grid))
    return (values - values.mean()) / values.std() if standardise else values


def noisy_gaps(kind, seeds, share, random):
    """Each run's configuration and true gap, and 41 draws of its observed gap."""
    grid = grid_of((4, 3, 1) if kind == "12 configurations" else (5, 3, 3))
    truth, spread = following(grid, random), np.ones(len(grid))
    if kind == "two clusters":
        truth = truth + 20 * (grid[:, 0] < 2)
    if kind == "skewed gaps":
        truth = np.exp(1.5 * truth)
    if kind == "uneven noise":
        spread = np.array([0.2, 0.6, 1.6])[grid[:, 1]]
    sizes = {
        "1 to 5": random.integers(1, 6, len(grid)),
        "3 for a fifth of them": 1 + 2 * (np.arange(len(grid)) % 5 == 2),
        "2 for a fifth of them": 1 + (np.arange(len(grid)) % 5 == 2),
        "2 for the lowest fifth": 1 + (truth <= np.sort(truth)[8]),
    }
    configurations = np.repeat(np.arange(len(grid)), sizes.get(seeds, seeds))
    shape = (41, len(configurations))
    noise = random.standard_t(2, shape) if kind == "heavy-tailed noise" else random.normal(size=shape)
    gaps = truth[configurations] + np.sqrt(share / (1 - share)) * spread[configurations] * noise
    if kind == "one failed repeat":
        gaps[:, random.choice(np.flatnonzero(np.diff(configurations) == 0))] = -100
    return configurations, truth[configurations], np.round(gaps) if kind == "tied gaps" else gaps


def ceilings_with_seeds(kind, seeds, share, count):
    """A row for each trial whose seeds support a ceiling."""
    rows = []
    for trial in range(count):
        configurations, truth, (gap, *others) = noisy_gaps(kind, seeds, share, np.random.default_rng(trial))
        with suppress(UndefinedStatistic):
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
        if rows.empty:
            return ["none"] * 4
        error = np.sqrt(np.mean((rows.found - rows.true) ** 2))
        return f"{rows.true.mean():.2f}", f"{rows.found.mean():.2f}", f"{error:.2f}", f"{rows.dominates.mean():.0%}"

    results = "true ceiling", "mean estimate", "RMS error", "under half"
    heading("gaps and noise", "seeds", *results)
    cases = [("normal", 2, 0.1), ("normal", 2, 0.3), ("normal", 2, 0.8), ("normal", 4, 0.3), ("normal", 4, 0.8)]
    cases += [("normal", 4, 0.9999), ("normal", "1 to 5", 0.3)]
    cases += [("12 configurations", 2, 0.3), ("12 configurations", 2, 0.9999)]
    kinds = "two clusters", "skewed gaps", "tied gaps", "uneven noise", "heavy-tailed noise"
    for kind, seeds, share in cases + [(kind, 3, 0.3) for kind in kinds]:
        line(kind, seeds, *cells(ceilings_with_seeds(kind, seeds, share, 200)))
    heading("gaps and noise", "seeds", "trials with a ceiling", *results)
    cases = [("normal", "2 for a fifth of them", share) for share in (0.02, 0.3, 0.9999)]
    cases += [("normal", "3 for a fifth of them", 0.3), ("normal", "2 for the lowest fifth", 0.1)]
    cases += [(kind, "2 for a fifth of them", 0.02) for kind in ("one failed repeat", *kinds)]
    for kind, seeds, share in cases:
        rows = ceilings_with_seeds(kind, seeds, share, 200)
        line(kind, seeds, f"{len(rows) / 200:.0%}", *cells(rows))
    heading("test examples", "correlation of errors", *results)
    for examples, correlation in (300, 0.5), (2000, 0.5), (10_000, 0.5), (2000, 0.2), (2000, 0.8):
        line(f"{examples:,}", correlation, *cells(ceilings_of_a_test_set(examples, correlation, 100)))


class LargeTable:
    """4,096 configurations of 40 seeds, with five measures of differing worth. `luck` is the size of a seed's noise."""

    def __init__(self, number, luck):
        random, grid = np.random.default_rng([number, 1]), grid_of((8, 8, 8, 8))
        truth = following(grid, random)
        means = [truth] + [truth + (1 - luck) * random.uniform(0.5, 1.5) * following(grid, random) for _ in range(5)]
        spreads = luck * np.append(1, random.uniform(0.5, 2, 5))
        self.values = np.array(means)[:, :, None] + spreads[:, None, None] * random.normal(size=(6, len(grid), 40))

    def sample(self, configurations, seeds):
        gap, *measures = self.values[:, configurations, :seeds].reshape(6, -1)
        arrays = GroupArrays(gap, {}, [], np.arange(len(gap)) // seeds, None)
        return arrays, {f"m{number}": values for number, values in enumerate(measures)}


def forecasts(configurations, seeds, luck, count):
    """Forecast from a subsample, enlarge it as advised, and see whether the lead is then settled."""
    rows = []
    for trial in range(count):
        table, order = LargeTable(trial, luck), np.random.default_rng(trial).permutation(4096)
        arrays, measures = table.sample(order[:configurations], seeds)
        statistics = [
            {"measure": name, "tau_gap": kendall_tau(values, arrays.gap), "beats_chance": True}
            for name, values in measures.items()
        ]
        row = plan_next_runs(arrays, statistics, measures, {"group": "all"}, 1)
        if row["advice"] == "run_more":
            row["with_configurations"] = _is_settled(row, *table.sample(order[: row["configurations_needed"]], seeds))
        if "seeds_needed" in row:
            row["with_seeds"] = _is_settled(row, *table.sample(order[:configurations], row["seeds_needed"]))
        if row["advice"] != "settled":
            row["with_twice"] = _is_settled(row, *table.sample(order[: 2 * configurations], seeds))
        rows.append(row)
    return pd.DataFrame(rows).reindex(columns=["advice", "with_configurations", "with_seeds", "with_twice"])


def _is_settled(row, arrays, measures):
    return float(compare(arrays, measures[row["best"]], measures[row["other"]])["outcome"] != "undecided")


def forecast_table():
    def rate(settled):
        return f"{settled.mean():.0%} of {settled.count()}" if settled.count() else "never advised"

    results = "settled by the configurations advised", "by the seeds advised", "by doubling"
    heading("configurations", "seeds", "seeds' noise", *results)
    for configurations, seeds, luck in (24, 1, 0.2), (45, 1, 0.2), (100, 1, 0.2), (24, 3, 0.2), (24, 3, 0.8):
        rows = forecasts(configurations, seeds, luck, 800)
        more = rows[rows.advice == "run_more"]
        noise = "small" if luck < 0.5 else "large"
        line(configurations, seeds, noise, *map(rate, (more.with_configurations, more.with_seeds, more.with_twice)))


def study_with_tau(levels, seeds, tau, measures, trial):
    """The first measure has that true τ, and follows the hyper-parameters as the gap does. The others are noise."""
    random, grid, rho = np.random.default_rng(trial), grid_of(levels), np.sin(np.pi * tau / 2)
    gap, other = (following(grid, random, standardise=False) for _ in range(2))
    runs = pd.DataFrame(grid).add_prefix("h").assign(gap=gap, m0=rho * gap + np.sqrt(1 - rho**2) * other)
    runs = runs.assign(**{f"m{number}": random.normal(size=len(grid)) for number in range(1, measures)})
    runs = runs.merge(pd.DataFrame({"seed": range(seeds)}), how="cross")
    results = runs.columns[len(levels) : -1]
    runs[results] += 0.1 * random.normal(size=(len(runs), len(results)))
    return runs.assign(gap=runs.gap / 100)


def detections(levels, seeds, tau, measures, count):
    """The first measure's row of the real statistics, for each trial."""
    studies = (study_with_tau(levels, seeds, tau, measures, trial) for trial in range(count))
    return pd.DataFrame(evaluate(runs, hparams="h*", measures="m*").statistics.iloc[0] for runs in studies)


def power_table():
    results = "that rightly says whether it beats chance", "power forecast", "found"
    heading("grid", "seeds", "measures", "τ said to be needed", *results)
    for levels, seeds, measures in ((4, 3), 1, 3), ((4, 3), 3, 3), ((6, 4), 1, 3), ((7, 5), 1, 4):
        size, rows = int(np.prod(levels)), detections(levels, seeds, USEFUL_TAU, measures, 150)
        needed = tau_to_beat_chance(size, measures)
        agreeing = ((rows.tau_gap.abs() >= needed - 1e-9) == rows.beats_chance).mean()
        rates = agreeing, chance_of_showing(USEFUL_TAU, size, measures), rows.beats_chance.mean()
        line("×".join(map(str, levels)), seeds, measures, f"{needed:.2f}", *(f"{rate:.0%}" for rate in rates))


def study_with_slope(levels, seeds, slope, trial):
    """Three measures rise with the gap along every hyper-parameter but the last, along which they have that slope."""
    random, grid = np.random.default_rng(trial), grid_of(levels)
    runs = pd.DataFrame(grid).add_prefix("h").merge(pd.DataFrame({"seed": range(seeds)}), how="cross")
    others, last = grid[:, :-1].sum(axis=1), grid[:, -1]
    for name, weight in {"gap": 0.5, "m0": 0.5 * slope, "m1": 0.5 * slope, "m2": 0.5 * slope}.items():
        means = others + weight * last + 0.25 * random.normal(size=len(grid))
        runs[name] = np.repeat(means, seeds) + 0.1 * random.normal(size=len(runs))
    return runs.assign(gap=runs.gap / 100)


def wrong_signs(levels, seeds, slope, count):
    """Whether any wrong sign is named, for each trial and measure."""
    studies = (study_with_slope(levels, seeds, slope, trial) for trial in range(count))
    return np.array([evaluate(runs, hparams="h*", measures="m*").statistics.wrong_sign_along != "" for runs in studies])


def wrong_sign_table():
    heading("grid", "seeds", "studies that name a false one", "true ones named")
    for levels, seeds in ((5, 3, 3), 1), ((6, 4), 1), ((6, 4), 3):
        false, true = wrong_signs(levels, seeds, 0, 150).any(axis=1), wrong_signs(levels, seeds, -1, 30)
        line("×".join(map(str, levels)), seeds, f"{false.mean():.1%}", f"{true.mean():.0%}")


def copies_found(levels, rho, count):
    """How often two measures of that true Spearman's ρ are called near copies, when a tenth of one is missing."""
    grid, pearson, found = grid_of(levels), 2 * np.sin(np.pi * rho / 6), 0
    for trial in range(count):
        random = np.random.default_rng(trial)
        first, other = (following(grid, random, standardise=False) for _ in range(2))
        second = np.where(random.random(len(grid)) < 0.1, np.nan, pearson * first + np.sqrt(1 - pearson**2) * other)
        found += len(near_copies(np.array([first, second])))
    return found / count


def near_copy_table():
    rhos = 0.8, 0.9, 0.95, 0.995
    heading("grid", *(f"true ρ = {rho}" for rho in rhos))
    for levels in (4, 3), (5, 3, 3):
        line("×".join(map(str, levels)), *(f"{copies_found(levels, rho, 1000):.1%}" for rho in rhos))


TABLES = {
    "ceiling": ceiling_tables,
    "forecast": forecast_table,
    "power": power_table,
    "wrong-signs": wrong_sign_table,
    "near-copies": near_copy_table,
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()

"""Made-up studies whose truth is known. `python -m tests.analysis.simulations` prints the table of docs/statistics.md.

Gap and measure are jointly normal with correlation ρ and owe nothing to the hyper-parameters. So τ = (2/π)·asin ρ in
every cell, and NCMI = 1 − H₂((1 + τ)/2).
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import entropy

from gensweep.analysis.findings.leaders import compare
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.scoring import score

STATISTICS = ["tau_gap", "granulated_tau", "ncmi_mean", "ncmi_min"]


@dataclass(frozen=True)
class Design:
    levels: tuple[int, ...]
    seeds: int = 1

    def draw(self, tau, trial, measures=1):
        grid = np.repeat(list(product(*map(range, self.levels))), self.seeds, axis=0)
        configurations = np.arange(len(grid)) // self.seeds
        random = np.random.default_rng([trial, *self.levels, round(100 * tau)])
        shared, own = random.normal(size=(2, 1 + measures, len(grid)))
        gap, *noises = 0.95 * shared[:, configurations] + 0.3 * own  # seeds of a configuration are much alike
        rho = math.sin(math.pi * tau / 2)
        cells = {f"h{number}": column for number, column in enumerate(grid.T)}
        layout = GroupArrays(gap, cells, list(grid.T), configurations, None, seed=trial)
        return layout, *(rho * gap + math.sqrt(1 - rho**2) * noise for noise in noises)


def trials(design, tau, count):
    rows = [score(*design.draw(tau, trial))[0].values for trial in range(count)]
    return pd.DataFrame(rows)


def false_positives(rows, statistic):
    return (rows[f"{statistic}_p"] <= 0.05).mean()


def coverage(rows, statistic, tau):
    """Among the trials that give an interval."""
    truth = max(0, 1 - entropy([1 + tau, 1 - tau], base=2)) if statistic.startswith("ncmi") else tau
    if f"{statistic}_low" not in rows:
        return math.nan
    given = rows.dropna(subset=f"{statistic}_low")
    return ((given[f"{statistic}_low"] <= truth + 1e-12) & (truth <= given[f"{statistic}_high"])).mean()


def false_leads(design, tau, count):
    """How often one of two equally good measures is called ahead."""
    return np.mean([compare(*design.draw(tau, trial, 2))["outcome"] != "undecided" for trial in range(count)])


def main(designs):
    print("| grid | seeds | true τ | rate |", " | ".join(f"`{name}`" for name in STATISTICS), "| false lead |")
    print("| --- " * 9 + "|")
    for design, count in designs.items():
        for tau in 0, 0.4, 0.8:
            rows = trials(design, tau, count)
            start = f"| {'×'.join(map(str, design.levels))} | {design.seeds} | {tau} |"
            if not tau:
                print(start, "p ≤ 0.05 |", *(f"{false_positives(rows, name):.1%} |" for name in STATISTICS), "|")
            rates = [*(coverage(rows, name, tau) for name in STATISTICS), false_leads(design, tau, count)]
            print(
                start,
                "covered |",
                *("withheld |" if math.isnan(rate) else f"{rate:.1%} |" for rate in rates),
                flush=True,
            )


if __name__ == "__main__":
    main({Design((5, 3, 3)): 200, Design((6, 6)): 120, Design((4, 3)): 120, Design((4, 3), seeds=4): 120})

"""Made-up sampled sweeps, in which a measure knows some of the hyper-parameters and nothing else.

`python -m tests.analysis.simulated_bins` prints the tables of docs/statistics.md.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import qmc, zscore

from gensweep.analysis.findings.beyond import add_partial_rho
from gensweep.analysis.findings.corrections import correct
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.scoring import score
from gensweep.analysis.findings.weak_spots import mark_wrong_signs
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.source import Source
from gensweep.analysis.study.building import make_study

SHAPES = {
    "rises": lambda x: x,
    "has a best value": lambda x: abs(x - 0.45),
    "jumps": lambda x: x + 2 * (x > 0.7),
}
TESTED = ["tau_gap_p", "granulated_tau_p", "ncmi_min_p", "partial_rho_p"]


@dataclass(frozen=True)
class Search:
    """lr and weight_decay are drawn together. The gap has a shape in log lr, rises with decay and falls with width."""

    samples: int
    widths: int
    shape: str = "rises"  # its standard deviation is 1
    follows: tuple[float, float] = (1, 0)  # the measure's multiples of the gap's effects of lr and of width
    noise: float = 0.0  # of the measure; the gap's is 0.3
    link: float = 0.0  # the correlation of the two noises
    width_effect: float = 0.3

    def runs(self, trial):
        random = np.random.default_rng([trial, self.samples, self.widths])
        draws = qmc.Sobol(2, seed=random).random(self.samples)
        x, y, width = np.array([(*draw, width) for draw, width in product(draws, range(self.widths))]).T
        effects = np.array([zscore(SHAPES[self.shape](x)), -self.width_effect * width])
        first, second = random.normal(size=(2, len(x)))
        luck = self.link * first + (1 - self.link**2) ** 0.5 * second
        return pd.DataFrame(
            {
                "group": "all",
                "lr": 10 ** (3 * x - 4),
                "weight_decay": 10 ** (3 * y - 6),
                "width": 8 * 2**width,
                "gap": 0.2 + (effects.sum(axis=0) + y + 0.3 * first) / 50,
                "measure": np.array(self.follows) @ effects + self.noise * luck,
            }
        )

    def scored(self, trial):
        settings = ["lr", "weight_decay", "width"]
        axes = {"all": [*settings, "sampled:lr", "sampled:weight_decay"]}
        source = Source(self.runs(trial), axes, ["measure"], "", [], is_store=False, settings=settings)
        (group,) = make_study(source, ReportOptions()).groups
        arrays, values = GroupArrays.of(group), group.measures["measure"].to_numpy()
        row, by_hparam = score(arrays, values)
        add_partial_rho(row, arrays, values)
        found = row.values | {"measure": "measure", "beats_chance": row.values["tau_gap_p"] <= 0.05}
        parts = [part.values | {"measure": "measure"} for part in by_hparam]
        correct(parts, ("granulated_tau",), 1)
        mark_wrong_signs([found], parts)
        return found


def trials(search, count):
    columns = [*TESTED, "partial_rho", "wrong_sign_along"]
    return pd.DataFrame([search.scored(trial) for trial in range(count)], columns=columns)


SEARCHES = {
    "noise": [Search(*size, follows=(0, 0), noise=1) for size in ((32, 2), (64, 1))],
    "follows `lr`": [Search(*size, noise=0.1) for size in ((32, 2), (16, 3), (64, 1))],
    "follows `lr`, which has a best value": [Search(32, 2, "has a best value", noise=0.1)],
    "follows `lr`, with a jump": [Search(32, 2, "jumps", noise=0.1)],
    "follows `lr` and the gap's noise": [Search(32, 2, noise=0.3, link=0.6)],
}
AGAINST_LR = Search(32, 3, follows=(-1, 1), noise=0.1, width_effect=5)
AGAINST_WIDTH = replace(AGAINST_LR, follows=(1, -1), width_effect=0.3)


def main(count=200):
    for name, searches in SEARCHES.items():
        for search in searches:
            rows = trials(search, count)
            rates = " | ".join(f"{rate:.1%}" for rate in (rows[TESTED] <= 0.05).mean())
            size = f"{search.samples} × {search.widths}"
            print(f"| {name} | {size} | {rates} | {rows.partial_rho.mean():z.2f} |", flush=True)
    for name, search in ("lr", AGAINST_LR), ("width", AGAINST_WIDTH):
        print(f"Against {name}, named:", trials(search, count // 2).wrong_sign_along.value_counts().to_dict())


if __name__ == "__main__":
    main()

"""Made-up studies in which gap and measure both follow the hyper-parameters.

`python -m tests.analysis.simulated_links` prints the tables of docs/beyond.md.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from gensweep.analysis.findings.beyond import add_partial_rho, all_hparams
from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.leaders import compare
from gensweep.analysis.findings.sample import GroupArrays


@dataclass(frozen=True)
class World:
    """Gap and measure are the same additive effects, of variance 1, plus noises whose correlation is `link`."""

    levels: tuple[int, ...]
    noise: float = 0.5
    link: float = 0.0
    seeds: int = 1
    seeds_alike: float = 0.9  # the share of the noise's variance that a configuration's seeds have in common
    twist: str = ""

    def draw(self, trial):
        grid = np.repeat(list(product(*map(range, self.levels))), self.seeds, axis=0)
        configurations, seeds = np.divmod(np.arange(len(grid)), self.seeds)
        random = np.random.default_rng([trial, *self.levels])
        values, binned = grid.astype(float), []
        if self.twist.startswith("binned"):
            values += random.uniform(size=grid.shape)
            binned = list(values.T)
        effects = stats.zscore(values / self.levels @ np.array([1, -0.7, 0.5])[: len(self.levels)])
        if self.twist == "binned, with a best value":
            effects = stats.zscore(abs(values[:, 0] - 2.2) + values[:, 1] / 4)
        if self.twist == "binned, with a jump":
            effects = stats.zscore((values[:, 0] > 3.4) + values[:, 1] / 4)
        if self.twist == "one dominant":
            effects = effects + 3 * values[:, 0]
        shared, own = random.normal(size=(2, 2, len(grid)))
        noise = self.seeds_alike**0.5 * shared[:, configurations] + (1 - self.seeds_alike) ** 0.5 * own
        noise[1] = self.link * noise[0] + (1 - self.link**2) ** 0.5 * noise[1]
        if self.twist == "uneven noise":
            noise *= np.exp(0.7 * effects)
        if self.twist == "shared seeds":
            noise += 0.5 / self.noise * random.normal(size=self.seeds)[seeds]
        if self.twist == "interaction":
            effects = effects + 0.5 * stats.zscore(values[:, 0]) * stats.zscore(values[:, 1])
        beyond = []
        if self.twist == "unfinished runs":
            beyond = [random.normal(size=len(grid))]
            effects = effects - 3 * np.maximum(0, beyond[0] - 0.5)
        gap, measure = effects + self.noise * noise
        if self.twist == "rounded":
            gap, measure = gap.round(), measure.round()
        if self.twist == "half at a floor":
            gap, measure = np.maximum(gap, 0), np.maximum(measure, 0)
        cells = {f"h{number}": column for number, column in enumerate(grid.T)}
        arrays = GroupArrays(gap, cells, list(grid.T), configurations, None, seed=trial)
        return replace(arrays, binned=binned, beyond=beyond, seeds=[seeds]), measure


def partial_rhos(world, count):
    rows = [Estimates() for _ in range(count)]
    for trial, row in enumerate(rows):
        add_partial_rho(row, *world.draw(trial))
    columns = ["partial_rho", "partial_rho_low", "partial_rho_high", "partial_rho_p"]
    return pd.DataFrame([row.values for row in rows], columns=columns)


def passes_the_usual_test(world, rows):
    """The textbook t-test of a partial correlation."""
    freedom = np.prod(world.levels) * world.seeds - sum(world.levels) + len(world.levels) - 2
    rho = rows.partial_rho.clip(-0.999999, 0.999999)
    return (2 * stats.t.sf(abs(rho) * np.sqrt(freedom / (1 - rho**2)), freedom) <= 0.05).mean()


def covered(rows, name):
    """How often the interval holds the statistic's mean over the trials."""
    given = rows.dropna(subset=f"{name}_low")
    return ((given[f"{name}_low"] <= rows[name].mean()) & (rows[name].mean() <= given[f"{name}_high"])).mean()


def rivals(world, count):
    """The joint rival, and the measure's fair leads over it and over h0."""
    rows = []
    for trial in range(count):
        arrays, measure = world.draw(trial)
        row, predictions = all_hparams(arrays)
        single = arrays.cells["h0"].astype(float)
        for name, lead in {
            "joint": compare(arrays, measure, predictions, "all_hparams"),
            "single": compare(arrays, measure, single, "rival"),
        }.items():
            row |= {f"{name}{end}": lead.get(f"fair_difference{end}") for end in ("", "_low", "_high")}
        rows.append(row)
    return pd.DataFrame(rows)


WORLDS = [
    World((5, 3, 3)),
    World((5, 3, 3), noise=0.15),
    World((5, 3, 3), noise=0.05),
    World((4, 3, 2)),
    World((6, 6, 6), noise=0.15),
    World((4, 3, 2), seeds=4),
    World((4, 3, 2), seeds=4, seeds_alike=0),
    World((4, 3), seeds=2, seeds_alike=0),
    World((5, 3, 3), noise=0.15, seeds=3, seeds_alike=0, twist="shared seeds"),
    World((4, 6, 6), noise=0.3, twist="one dominant"),
    World((6, 6, 6), noise=0.15, twist="rounded"),
    World((6, 6, 6), noise=0.15, twist="half at a floor"),
    World((5, 3, 3), noise=0.3, twist="uneven noise"),
    World((5, 5, 3), noise=0.15, twist="binned"),
    World((5, 5, 3), noise=0.15, twist="binned, with a best value"),
    World((5, 3, 3), noise=0.3, twist="unfinished runs"),
    World((4, 3, 2), noise=0.3, seeds=4, seeds_alike=0, twist="unfinished runs"),
    World((4, 3, 2), noise=0.3, seeds=4, twist="unfinished runs"),
    World((5, 5, 3), noise=0.3, twist="binned, with a jump"),
    World((5, 3, 3), twist="interaction"),
]


def _described(world):
    seeds = "1" if world.seeds == 1 else f"{world.seeds}, {'alike' if world.seeds_alike else 'unlike'}"
    return f"| {'×'.join(map(str, world.levels))} | {seeds} | {world.noise} |"


def main(count=1000):
    print("| grid | seeds | noise | also | usual test | p ≤ 0.05 | p ≤ 0.005 | untested | link found | covered |")
    print("| --- " * 10 + "|")
    for world in WORLDS:
        unlinked, linked = partial_rhos(world, count), partial_rhos(replace(world, link=0.6), count)
        p = unlinked.partial_rho_p
        rates = [passes_the_usual_test(world, unlinked), (p <= 0.05).mean(), (p <= 0.005).mean(), p.isna().mean()]
        rates += [(linked.partial_rho_p <= 0.05).mean(), covered(linked, "partial_rho")]
        print(
            _described(world),
            world.twist,
            "|",
            *("|" if np.isnan(rate) else f"{rate:.1%} |" for rate in rates),
            flush=True,
        )
    print("\n| grid | seeds | noise | `tau_hparams` | lead over all | lead over one |\n" + "| --- " * 6 + "|")
    for world in (*WORLDS[:2], World((5, 3, 3), noise=1.5), WORLDS[3], WORLDS[5]):
        rows = rivals(world, count // 4)
        print(_described(world), *(f"{covered(rows, name):.1%} |" for name in ("tau_hparams", "joint", "single")))


if __name__ == "__main__":
    main()

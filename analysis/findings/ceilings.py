"""A group's ceiling: how high a τ the noise in its gaps allows."""

import math
from typing import Any

import numpy as np

from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.sampling_noise import sampling_noise
from gensweep.analysis.statistics.ceiling import (
    ceiling_from_noise,
    ceiling_from_seeds,
    ceiling_from_some_seeds,
    ceiling_without_noise,
    seed_variance,
)
from gensweep.analysis.statistics.counts import UndefinedStatistic, ranks
from gensweep.analysis.study import Group, Study
from gensweep.analysis.study.schema import is_enough

Row = dict[str, Any]

LEAST_REPEATS = 8  # runs beyond the first of their configuration; fewer say too little of the seeds' spread
MOST_DOUBT = 0.3  # how far the interval of a ceiling from some configurations' seeds may reach to either side
WELL_ABOVE = 0.1  # a τ that passes the ceiling by more contradicts it


def find_ceiling(study: Study, group: Group, statistics: list[Row], baseline: Row) -> Row:
    """A row of CEILINGS, checked against the group's rows of STATISTICS and BASELINES."""
    row = Estimates(group=group.name, noise_dominates=False, noise_from="", sentence="")
    gap, configurations = group.gap.to_numpy(float), ranks(group.configurations.to_numpy(int))
    if len(np.unique(gap)) < 2:
        row.remark("ceiling", "no two runs differ in the gap")
        return row.finished()

    with row.attempt("ceiling"):
        ceiling, noise_from = _estimate(row, study, group, gap, configurations)
        # The hyper-parameters cannot see a seed's luck, so nothing excuses their being clearly higher.
        rival_low = baseline.get("tau_hparams_low", 0)
        rival = baseline["tau_hparams"] if rival_low > 0 else 0
        if rival_low > ceiling and rival > ceiling + WELL_ABOVE:
            raise UndefinedStatistic("its estimate fell well below the τ that the hyper-parameters together reach")
        best = max((abs(each["tau_gap"]) for each in statistics if each["beats_chance"]), default=0)
        is_low = ceiling < ceiling_without_noise(gap, configurations) / 2
        dominates = is_low and max(best, rival) <= ceiling + WELL_ABOVE
        row.values |= {"ceiling": ceiling, "noise_from": noise_from, "noise_dominates": dominates}
        where = group.name if len(study.groups) > 1 else "this study"
        row.values["sentence"] = _describe(row.values, where, best, configurations)
    return row.finished()


def _estimate(
    row: Estimates, study: Study, group: Group, gap: np.ndarray, configurations: np.ndarray
) -> tuple[float, str]:
    """The ceiling and what it rests on. The shares of the variance go into the row."""
    unit = 2.0 ** (math.frexp(np.abs(gap).max())[1] - 1)  # exact to divide by; a huge loss would overflow when squared
    gap = gap / unit
    variance, from_seeds, noise = float(np.sort(gap).var(ddof=1)), None, None
    with row.attempt("seed_share"):
        from_seeds = _from_seeds(gap, configurations)
        row.values["seed_share"] = min(1.0, seed_variance(gap, configurations) / variance)
    with row.attempt("test_set_share"):
        noise = sampling_noise(study, group) / unit**2
        # The spread between seeds holds this noise already, so it cannot be more than that.
        row.values["test_set_share"] = min(row.values.get("seed_share", 1.0), math.fsum(noise) / len(gap) / variance)

    if not configurations.any():
        raise UndefinedStatistic("all runs are seeds of one configuration")
    if from_seeds is not None:
        return from_seeds, "seeds"
    if noise is None:
        raise UndefinedStatistic("it takes several seeds of each configuration, or else the test set's share")
    return ceiling_from_noise(gap, noise, configurations), "test_set"


def _from_seeds(gap: np.ndarray, configurations: np.ndarray) -> float:
    """Raises UndefinedStatistic if the seeds cannot support a figure."""
    sizes = np.bincount(configurations)
    repeated = np.count_nonzero(sizes > 1)
    if not repeated:
        raise UndefinedStatistic("no configuration has several seeds")
    if len(sizes) == 1:
        raise UndefinedStatistic("all runs are seeds of one configuration")
    if _most_have_seeds(configurations):
        if len(gap) - len(sizes) < LEAST_REPEATS:
            raise UndefinedStatistic(f"fewer than {LEAST_REPEATS} runs repeat a configuration")
        kept = sizes[configurations] > 1
        return ceiling_from_seeds(gap[kept], ranks(configurations[kept]))
    # The few configurations that have seeds cannot stand for the grid, but their spread can stand for the others'.
    if repeated < LEAST_REPEATS:
        raise UndefinedStatistic(f"fewer than {LEAST_REPEATS} configurations have several seeds")
    ceiling, low, high = ceiling_from_some_seeds(gap, configurations)
    if max(ceiling - low, high - ceiling) > MOST_DOUBT:
        raise UndefinedStatistic(f"the {repeated} configurations that have several seeds leave the noise too uncertain")
    return ceiling


def _most_have_seeds(configurations: np.ndarray) -> bool:
    sizes = np.bincount(configurations)
    repeated = sizes[sizes > 1]
    return 2 * len(repeated) > len(sizes) and is_enough(int(repeated.sum()), len(configurations))


def _describe(row: Row, where: str, best_tau: float, configurations: np.ndarray) -> str:
    ceiling, has_seeds = row["ceiling"], row["noise_from"] == "seeds"
    if row["noise_dominates"]:
        start = f"Noise dominates in {where}: even a perfect measure could expect a τ of only about {ceiling:.2f}"
    else:
        start = f"In {where}, a perfect measure could expect a τ of about {ceiling:.2f}"
    if not has_seeds:
        sentence = (
            f"{start}, given the size of the test set. "
            "That ignores the differences between seeds, so the true ceiling is probably lower."
        )
    elif _most_have_seeds(configurations):
        sentence = f"{start}, and seeds account for {_share(row['seed_share'])} of the gap's variance."
    else:
        repeated = np.count_nonzero(np.bincount(configurations) > 1)
        sentence = f"{start}, to judge by the {repeated:,} configurations that have several seeds."
    if round(best_tau, 2) <= round(ceiling, 2):
        return sentence
    if has_seeds:
        return f"{sentence} The best measure scores higher, by chance or because it sees part of each seed's luck."
    return (
        f"{start}, given the size of the test set and ignoring seeds. The best measure scores higher: by chance, "
        "because it sees the test set, or because the runs share more of their errors than we assume."
    )


def _share(share: float) -> str:
    if share > 0.99:
        return "nearly all"
    return "under 1%" if share < 0.01 else f"{share:.0%}"

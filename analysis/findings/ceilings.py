"""A group's ceiling: how high a τ the noise in its gaps allows."""

import math
from typing import Any

import numpy as np

from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.sampling_noise import sampling_noise
from gensweep.analysis.statistics.ceiling import (
    ceiling_from_noise,
    ceiling_from_seeds,
    ceiling_without_noise,
    seed_variance,
)
from gensweep.analysis.statistics.counts import ranks
from gensweep.analysis.study import Group, Study
from gensweep.analysis.study.schema import is_enough

LEAST_REPEATS = 4  # runs beyond the first of their configuration; fewer say too little of the seeds' spread


def find_ceiling(study: Study, group: Group, statistics: list[dict[str, Any]]) -> dict[str, Any]:
    """A row of CEILINGS. The group's `statistics` serve only the sentence, which explains a τ above the ceiling."""
    row = Estimates(group=group.name, noise_dominates=False, noise_from="", sentence="")
    gap, configurations = group.gap.to_numpy(float), ranks(group.configurations.to_numpy(int))
    if len(np.unique(gap)) < 2:
        row.remark("ceiling", "no two runs differ in the gap")
        return row.finished()

    unit = 2.0 ** (math.frexp(np.abs(gap).max())[1] - 1)  # exact to divide by; a huge loss would overflow when squared
    gap = gap / unit
    variance, seed_share = float(np.sort(gap).var(ddof=1)), 1.0
    repeats = len(gap) - len(np.unique(configurations))
    if repeats >= LEAST_REPEATS:
        row.values["seed_share"] = seed_share = min(1.0, seed_variance(gap, configurations) / variance)
    else:
        row.remark(
            "seed_share", f"{'too few configurations have' if repeats else 'no configuration has'} several seeds"
        )
    noise = None
    with row.attempt("test_set_share"):
        noise = sampling_noise(study, group) / unit**2
        # The spread between seeds holds this noise already, so it cannot be more than that.
        row.values["test_set_share"] = min(seed_share, math.fsum(noise) / len(gap) / variance)

    if not configurations.any():
        row.remark("ceiling", "all runs are seeds of one configuration")
    elif repeats >= LEAST_REPEATS:
        row.values |= {"ceiling": _from_seeds(gap, configurations), "noise_from": "seeds"}
    elif noise is not None:
        row.values |= {"ceiling": ceiling_from_noise(gap, noise, configurations), "noise_from": "test_set"}
    else:
        row.remark("ceiling", "it takes several seeds of each configuration, or else the test set's share")
    if "ceiling" in row.values:
        row.values["noise_dominates"] = row.values["ceiling"] < ceiling_without_noise(gap, configurations) / 2
        best_tau = max((abs(each["tau_gap"]) for each in statistics if each["beats_chance"]), default=0)
        row.values["sentence"] = _describe(row.values, group.name if len(study.groups) > 1 else "this study", best_tau)
    return row.finished()


def _from_seeds(gap: np.ndarray, configurations: np.ndarray) -> float:
    is_repeated = np.bincount(configurations)[configurations] > 1
    if is_enough(int(is_repeated.sum()), len(gap)) and np.ptp(configurations[is_repeated]):
        return ceiling_from_seeds(gap[is_repeated], ranks(configurations[is_repeated]))
    # The few configurations that have seeds cannot stand for the grid, but their spread can stand for the others'.
    return ceiling_from_noise(gap, np.full(len(gap), seed_variance(gap, configurations)), configurations)


def _describe(row: dict[str, Any], where: str, best_tau: float) -> str:
    ceiling, has_seeds = row["ceiling"], row["noise_from"] == "seeds"
    if row["noise_dominates"]:
        start = f"Noise dominates in {where}: even a perfect measure could expect a τ of only about {ceiling:.2f}"
    else:
        start = f"In {where}, a perfect measure could expect a τ of about {ceiling:.2f}"
    if has_seeds:
        sentence = f"{start}, and seeds account for {_share(row['seed_share'])} of the gap's variance."
    else:
        sentence = (
            f"{start}, given the size of the test set. "
            "That ignores the differences between seeds, so the true ceiling is probably lower."
        )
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

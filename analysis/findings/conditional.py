"""NCMI and granulated τ given each hyper-parameter: observed, under shuffles and in resamples."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np

from gensweep.analysis.findings.sample import Sample
from gensweep.analysis.statistics.counts import UndefinedStatistic, crossed, pair_counts
from gensweep.analysis.statistics.kendall import agreement_and_pairs, granulated_tau_of
from gensweep.analysis.statistics.ncmi import ncmi_as_published_of, ncmi_of
from gensweep.analysis.statistics.weighted_counts import totals

LEAST_CELL = 6  # in smaller cells NCMI is so biased that its interval misses the truth too often


@dataclass(frozen=True)
class Draws:
    shuffled: np.ndarray  # the first is the observed value
    resampled: np.ndarray | None


def are_small(cells: np.ndarray) -> bool:
    """Whether the average run's cell is too small. Cells of one count for nothing in NCMI."""
    sizes = np.bincount(cells)[cells]
    return bool(sizes.max() > 1 and sizes[sizes > 1].mean() < LEAST_CELL)


def ncmi_given(sample: Sample, shuffled: np.ndarray, hparam: str, as_published: bool) -> Draws | UndefinedStatistic:
    cells = sample.cells[hparam]
    sizes = np.bincount(cells)
    if sizes.max() < 2:
        return UndefinedStatistic("no two runs share a value of it")
    if as_published:
        rows = np.argsort(sample.rows)
        values = ncmi_as_published_of(shuffled[:, rows], sample.gap[rows], cells[rows])
        if np.isnan(values[0]):
            return UndefinedStatistic("within each of its values, all pairs order the gap the same way")
        return Draws(values, None)
    values = ncmi_of(pair_counts(shuffled, sample.gap, cells), sizes[:, None])
    if np.isnan(values[0]):
        return UndefinedStatistic("the gap is constant within each of its values")
    if not sample.can_resample or are_small(cells):
        return Draws(values, None)
    counts = sample.resampled(sample.columns[0], sample.gap, cells)
    return Draws(values, ncmi_of(counts, totals(cells, sample.weights, len(sizes))))


def held_fixed(sample: Sample, hparam: str) -> tuple[np.ndarray, list[str]]:
    """A code for the setting of all the other hyper-parameters, and those that it fixes only to within a bin.

    Their own values serve if most runs then still have a partner, as along an axis that is crossed with the draws.
    By bins, a measure that only follows a drawn learning rate would seem to know the effect of the width.
    """
    others = {name: cells for name, cells in sample.cells.items() if name != hparam}
    by_bins, binned = crossed(sample.whole, *others.values()), [name for name in sample.within_bins if name in others]
    if not binned:
        return by_bins, []
    exact = crossed(by_bins, *(sample.within_bins[name] for name in binned))
    has_partner = np.bincount(exact)[exact] > np.bincount(alike := crossed(exact, sample.cells[hparam]))[alike]
    return (exact, []) if 2 * has_partner.sum() > sample.runs else (by_bins, binned)


def bin_caveat(names: Collection[str]) -> str:
    """Within a bin the hyper-parameter still varies."""
    bins = "its bins" if len(names) == 1 else "their bins"
    return f"a measure can score just by following {' or '.join(names)} within {bins}"


def granulated_taus(
    sample: Sample, shuffled: np.ndarray
) -> tuple[dict[str, Draws | UndefinedStatistic], dict[str, int]]:
    """By hyper-parameter: τ over the pairs that differ in it alone, and how many those are."""

    def tally(cells: np.ndarray) -> list[np.ndarray]:
        counts = [pair_counts(shuffled, sample.gap, cells)]
        if sample.can_resample:
            counts.append(sample.resampled(sample.columns[0], sample.gap, cells))
        return [part for each in counts for part in agreement_and_pairs(each)]

    @cache
    def alike_in_all(exact: tuple[str, ...]) -> tuple[np.ndarray, list[np.ndarray] | None]:
        """A run of each set that differs in nothing, and the tally of the pairs within those sets."""
        alike = crossed(sample.whole, *sample.cells.values(), *(sample.within_bins[name] for name in exact))
        first = np.unique(alike, return_index=True)[1]
        return first, tally(alike) if len(first) < sample.runs else None

    found: dict[str, Draws | UndefinedStatistic] = {}
    pairs = dict.fromkeys(sample.cells, 0)
    for hparam in sample.cells:
        settings, by_bins = held_fixed(sample, hparam)
        first, repeats = alike_in_all(tuple(name for name in sample.within_bins if name not in (hparam, *by_bins)))
        if settings.max() + 1 == len(first):
            found[hparam] = UndefinedStatistic("no two runs differ in it alone")
            continue
        sums = tally(settings)
        if repeats:
            sums = [every - totals(settings[first], own, len(every)) for every, own in zip(sums, repeats, strict=True)]
        observed = sums[1][:, 0]
        pairs[hparam] = int(observed.sum())
        if crossed(settings, sample.gap).max() == settings.max():
            found[hparam] = UndefinedStatistic("the gap is the same wherever it alone differs")
            continue
        resampled = granulated_tau_of(sums[2], sums[3], observed) if sample.can_resample else None
        found[hparam] = Draws(granulated_tau_of(sums[0], sums[1], observed), resampled)
    return found, pairs

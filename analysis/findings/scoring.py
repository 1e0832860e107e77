"""Every statistic of one measure in one group."""

from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from gensweep.analysis.findings.conditional import (
    LEAST_CELL,
    Draws,
    are_small,
    bin_caveat,
    granulated_taus,
    held_fixed,
    ncmi_given,
)
from gensweep.analysis.findings.estimates import Estimates
from gensweep.analysis.findings.sample import LARGE, LEAST_UNITS, GroupArrays, Sample
from gensweep.analysis.statistics.counts import UndefinedStatistic, crossed, ranks
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.sign_error import LEAST_EFFECTIVE_PAIRS, sign_errors

TOPICS = ("tau_gap", "ncmi", "granulated_tau", "sign_error")


def score(
    arrays: GroupArrays,
    values: np.ndarray,
    tests: int = 1,
    as_published: bool = False,
) -> tuple[Estimates, list[Estimates]]:
    """A row of the statistics, and a row a hyper-parameter. `tests` is how many are compared."""
    sample = Sample(arrays, values)
    row = Estimates(runs=sample.runs, configurations=sample.configurations, hparams=",".join(sample.cells))
    row.values |= {"runs_tse_ema": 0, "environments": 0}
    parts = {name: Estimates(hparam=name, runs=sample.runs, pairs=0, matched_by_bins=False) for name in sample.cells}
    try:
        sample.require_order(sample.columns[0], sample.gap)
    except UndefinedStatistic as why:
        for topic in TOPICS:
            row.remark(topic, why)
        for part in parts.values():
            part.remark("ncmi", why)
            part.remark("granulated_tau", why)
    else:
        _against_gap(row, parts, sample, tests, as_published)
        with row.attempt("sign_error"):
            _sign_error(row, sample)
        for each in (row, *parts.values()):
            remark_on_draws(each, sample, as_published)
    return row, list(parts.values())


def _against_gap(row: Estimates, parts: dict[str, Estimates], sample: Sample, tests: int, as_published: bool) -> None:
    measure = sample.columns[0]
    shuffled, tests = sample.shuffled(measure), sample.tests_to_survive(tests)
    resampled = tau_of(sample.resampled(measure, sample.gap, sample.whole)) if sample.can_resample else None
    row.estimate("tau_gap", Draws(tau_of(sample.counts(shuffled, sample.gap)), resampled), tests)

    shuffled = sample.fewer(shuffled)
    for_ncmi = shuffled[:1] if as_published and sample.runs > LARGE else shuffled
    ncmis = {name: ncmi_given(sample, for_ncmi, name, as_published) for name in sample.cells}
    taus, pairs = granulated_taus(sample, shuffled)
    for_parts = sample.tests_to_survive(tests * len(parts))
    for name, part in parts.items():
        part.estimate("ncmi", ncmis[name], for_parts)
        part.estimate("granulated_tau", taus[name], for_parts)
        part.values["pairs"] = pairs[name]
    row.estimate("ncmi_min", _over_hparams(ncmis, np.min), tests)
    row.estimate("ncmi_mean", _over_hparams(ncmis, np.mean), tests)
    row.estimate("granulated_tau", _over_hparams(taus, np.mean), tests)
    if "ncmi_min_low" in row.values:  # whichever is truly the least, its own lower end holds
        row.values["ncmi_min_low"] = min(part.values.get("ncmi_low", part.values["ncmi"]) for part in parts.values())
    _ncmi_caveats(row, parts, sample)
    _bin_caveats(row, parts, sample)


def _ncmi_caveats(row: Estimates, parts: dict[str, Estimates], sample: Sample) -> None:
    affected: dict[str, list[str]] = {}
    for name, cells in sample.cells.items():
        if "ncmi" not in parts[name].values:
            continue
        if crossed(cells, sample.columns[0]).max() == cells.max():
            caveat = "0 given {}, which fixes the measure"
        elif np.bincount(cells).max() == 2:
            caveat = "cells of {} hold two runs at most, so noise would score 1 there"
        elif are_small(cells):
            caveat = f"biased upward and without an interval, as cells of {{}} hold under {LEAST_CELL} runs"
        else:
            continue
        parts[name].remark("ncmi", caveat.format(name))
        affected.setdefault(caveat, []).append(name)
    if "ncmi_min" in row.values:
        for caveat, names in affected.items():
            row.remark("ncmi", caveat.format(", ".join(names)))


def _bin_caveats(row: Estimates, parts: dict[str, Estimates], sample: Sample) -> None:
    def remark(on: Estimates, statistic: str, topic: str, names: Collection[str]) -> None:
        if names and statistic in on.values:
            on.remark(topic, bin_caveat(names))

    by_bins = {name: held_fixed(sample, name)[1] for name in parts}
    for name, part in parts.items():
        part.values["matched_by_bins"] = bool(by_bins[name])
        remark(part, "ncmi", "ncmi", [name] if name in sample.within_bins else [])
        remark(part, "granulated_tau", "granulated_tau", by_bins[name])
    remark(row, "ncmi_min", "ncmi", sample.within_bins)
    loose = [name for name in sample.within_bins if any(name in each for each in by_bins.values())]
    remark(row, "granulated_tau", "granulated_tau", loose)


def _over_hparams(
    each: dict[str, Draws | UndefinedStatistic], combine: Callable[..., np.ndarray]
) -> Draws | UndefinedStatistic:
    """All or nothing: a figure from only some of the hyper-parameters could flatter the measure."""
    if not each:
        return UndefinedStatistic("no hyper-parameter varies")
    defined = []
    for name, draws in sorted(each.items()):
        if isinstance(draws, UndefinedStatistic):
            return UndefinedStatistic(f"undefined given {name}, as {draws}")
        defined.append(draws)
    resampled = [draws.resampled for draws in defined if draws.resampled is not None]
    shuffled = combine([draws.shuffled for draws in defined], axis=0)
    return Draws(shuffled, combine(resampled, axis=0) if len(resampled) == len(defined) else None)


def _sign_error(row: Estimates, sample: Sample) -> None:
    arrays, rows = sample.arrays, sample.rows
    if arrays.gap_is_loss:
        raise UndefinedStatistic("it allows for the noise in a test accuracy, and this gap is one of losses")
    if sample.configurations == sample.runs:
        raise UndefinedStatistic("no configuration has several seeds")
    if arrays.test_examples is None:
        raise UndefinedStatistic("the size of the test set is unknown, so give --test-size")
    if np.abs(arrays.gap).max() > 1:
        raise UndefinedStatistic("it needs a gap between accuracies from 0 to 1")
    settings = [values[rows] for values in arrays.settings]
    configurations = ranks(arrays.configurations[rows])
    along = _with_environments(dict(zip(arrays.cells, settings, strict=False)), sample)
    if sample.cells and not along:
        raise UndefinedStatistic("no two configurations differ in one hyper-parameter alone")
    errors = sign_errors(sample.columns[0], arrays.gap[rows], arrays.test_examples[rows], configurations, settings)
    if not len(errors):
        raise UndefinedStatistic(f"no environment has {LEAST_EFFECTIVE_PAIRS} effective pairs of runs")
    found = {"mean": errors.mean(), "p90": np.quantile(errors, 0.9), "max": errors.max()}
    row.values |= {f"sign_error_{name}": float(value) for name, value in found.items()} | {"environments": len(errors)}
    if others := [name for name in sample.cells if name not in along]:
        row.remark("sign_error", f"says nothing of {' or '.join(others)}, in which alone no two configurations differ")


def _with_environments(settings: dict[str, np.ndarray], sample: Sample) -> list[str]:
    """The hyper-parameters in which alone some two runs differ. Axes that are drawn together have no such runs."""

    def count(but: str | None) -> int:
        return crossed(sample.whole, *(ranks(values) for name, values in settings.items() if name != but)).max()

    every = count(None)
    return [name for name in settings if count(name) < every]


def remark_on_draws(row: Estimates, sample: Sample, as_published: bool = False) -> None:
    if not sample.can_resample:
        row.remark("intervals", f"none from fewer than {LEAST_UNITS} runs")
    elif as_published:
        row.remark("ncmi_interval", "none as published, since a resample has no row order")
    if as_published and sample.runs > LARGE:
        row.remark("chance", f"none for NCMI as published above {LARGE} runs")
    if sample.configurations < len(sample.sizes):
        few = f"fewer than {LEAST_UNITS} configurations"
        row.remark("chance", f"with {few}, single runs are drawn, so this holds for these configurations only")
    if 2 * sum(size for size, units in Counter(sample.sizes).items() if units == 1) > sample.runs:
        row.remark("chance", "most configurations have a number of runs that no other has, so the test is weak")

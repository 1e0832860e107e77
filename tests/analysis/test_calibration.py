"""Short seeded simulations. Their bounds allow for the few trials; docs/statistics.md has the rates of longer ones."""

import numpy as np

from analysis.findings.sample import Sample
from analysis.statistics.kendall import tau_of
from analysis.statistics.uncertainty import chance_and_p, percentile_interval
from tests.analysis.simulations import Design, coverage, false_leads, trials


def test_noise_that_seeds_share_is_significant_as_often_as_the_level_says():
    significant = []
    for trial in range(200):
        sample = Sample(*Design((4, 3), seeds=9).draw(0, trial))
        shuffled = sample.shuffled(sample.columns[0])[:100]
        significant.append(chance_and_p(tau_of(sample.counts(shuffled, sample.gap)))[1] <= 0.05)
    assert 0.02 <= np.mean(significant) <= 0.085


def test_the_interval_covers_a_known_tau():
    covered = []
    for trial in range(300):
        sample = Sample(*Design((5, 3, 3)).draw(0.4, trial))
        low, high = percentile_interval(tau_of(sample.resampled(sample.columns[0], sample.gap, sample.whole)))
        covered.append(low <= 0.4 <= high)
    assert 0.92 <= np.mean(covered) <= 0.985


def test_the_interval_of_ncmi_reaches_zero_for_noise_despite_the_bias():
    rows = trials(Design((5, 3, 3)), 0, 25)
    assert rows.ncmi_mean.min() > 0
    assert coverage(rows, "ncmi_mean", 0) >= 0.9


def test_one_of_two_equal_measures_is_seldom_called_ahead():
    assert false_leads(Design((5, 3, 3)), 0.4, 100) <= 0.08

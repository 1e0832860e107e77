"""Short seeded simulations. Their bounds allow for the few trials; docs/statistics.md has the rates of longer ones."""

import numpy as np
import pytest

from gensweep.analysis.findings.sample import GroupArrays, Sample
from gensweep.analysis.statistics.kendall import tau_of
from gensweep.analysis.statistics.uncertainty import chance_and_p, percentile_interval
from tests.analysis.seed_spellings import SPELLINGS, group_of, noise
from tests.analysis.simulations import Design, coverage, false_leads, trials


def test_noise_that_seeds_share_is_significant_as_often_as_the_level_says():
    significant = []
    for trial in range(200):
        sample = Sample(*Design((4, 3), seeds=9).draw(0, trial))
        shuffled = sample.shuffled(sample.columns[0])[:100]
        significant.append(chance_and_p(tau_of(sample.counts(shuffled, sample.gap)))[1] <= 0.05)
    assert 0.02 <= np.mean(significant) <= 0.085


@pytest.mark.slow
def test_noise_in_a_table_beats_chance_as_often_as_the_level_says_whatever_its_seed_is_called():
    significant = []
    for trial, spelling in enumerate(list(SPELLINGS) * 4):
        group = group_of(noise(trial, spelling))
        sample = Sample(GroupArrays.of(group), group.measures.noise.to_numpy())
        shuffled = sample.shuffled(sample.columns[0])[:100]
        significant.append(chance_and_p(tau_of(sample.counts(shuffled, sample.gap)))[1] <= 0.05)
    assert 0.015 <= np.mean(significant) <= 0.09


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_name_for_the_seed_gives_the_same_design(spelling):
    group = group_of(noise(0, spelling))
    assert group.configurations.tolist() == [run // 5 for run in range(60)]
    assert (group.hparams.shape[1], list(group.measures)) == (2, ["noise"])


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

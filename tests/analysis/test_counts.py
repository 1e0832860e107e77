"""The fast counting of pairs, against pairs taken one at a time."""

import numpy as np
import pytest

from gensweep.analysis.statistics.counts import pair_counts, ranks
from gensweep.analysis.statistics.draws import resamples, shuffles
from gensweep.analysis.statistics.uncertainty import chance_and_p, holm
from gensweep.analysis.statistics.weighted_counts import weighted_counts


def kinds(measure, gap, counted):
    of_measure, of_gap = np.sign(measure[:, None] - measure), np.sign(gap[:, None] - gap)
    both, same_measure, same_gap = of_measure * of_gap, of_measure == 0, of_gap == 0
    masks = both > 0, both < 0, same_measure & ~same_gap, ~same_measure & same_gap, same_measure & same_gap
    return [np.triu(mask & counted, 1).sum() for mask in masks]


def runs(size, values, cells):
    random = np.random.default_rng(size)
    return [ranks(random.integers(0, top, size)) for top in (values, values, cells)]


SHAPES = [(12, 3, 2), (40, 10**6, 15), (128, 1, 1), (300, 9, 70), (600, 200, 1), (700, 10**9, 2)]


@pytest.mark.parametrize("shape", SHAPES)
def test_shuffled_counts_are_those_of_each_shuffle(shape):
    measure, gap, cells = runs(*shape)
    drawn = measure[shuffles((1,) * len(gap), 3)]
    found = pair_counts(drawn, gap, cells)
    for cell, draw in np.ndindex(found.shape[:2]):
        assert list(found[cell, draw]) == kinds(drawn[draw, cells == cell], gap[cells == cell], True)


@pytest.mark.parametrize("seeds", [1, 4])
@pytest.mark.parametrize("shape", SHAPES)
def test_weighted_counts_are_those_of_the_resample_written_out(shape, seeds):
    measure, gap, cells = runs(*shape)
    units = np.arange(len(gap)) // seeds
    weights = resamples(tuple(np.bincount(units)), 2)
    found = weighted_counts(measure, gap, cells, units, weights)
    for cell, draw in np.ndindex(found.shape[:2]):
        copies = [(run, copy) for run in np.flatnonzero(cells == cell) for copy in range(int(weights[run, draw]))]
        run, copy = np.array(copies, dtype=int).reshape(-1, 2).T
        counted = (units[run, None] != units[run]) | (copy[:, None] == copy)
        assert list(found[cell, draw]) == kinds(measure[run], gap[run], counted)


def test_a_shuffle_keeps_the_seeds_of_a_configuration_together():
    sizes = (1, 1, 2, 2, 2, 3, 3)
    units = np.repeat(np.arange(7), sizes)
    orders = shuffles(sizes, 200)
    assert (np.sort(orders) == np.arange(14)).all()
    assert all(len(set(zip(units, units[order], strict=True))) == 7 for order in orders)
    assert set(orders[:, 2]) == set(range(2, 8))


def test_a_value_is_above_its_chance_level_just_when_p_is_at_most_the_level():
    for first in range(93, 98):
        chance, p = chance_and_p(np.array([-first - 0.5, *range(1, 100)]))
        assert p == pytest.approx((100 - first) / 100)
        assert (first + 0.5 > chance) == (first >= 95)


def test_holm_steps_down_and_passes_over_nulls():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])

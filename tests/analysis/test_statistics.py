import numpy as np
import pytest
from scipy import stats

from gensweep.analysis.statistics import UndefinedStatistic, kendall_tau, ncmi, ncmi_as_published, restore_ties
from tests.analysis import obvious


def runs_with_ties(seed):
    random = np.random.default_rng(seed)
    size = random.integers(15, 40)
    gap = random.integers(0, 8, size).astype(float)
    measure = gap + random.integers(0, 6, size)
    measure[:3] = np.inf, np.inf, -np.inf
    cells = random.choice(3, size, p=[0.6, 0.3, 0.1])
    cells[-1] = 9  # a cell of one
    return measure, gap, cells


@pytest.mark.parametrize("seed", range(20))
def test_each_statistic_equals_its_obvious_version(seed):
    measure, gap, cells = runs = runs_with_ties(seed)
    assert kendall_tau(measure, gap) == pytest.approx(obvious.tau(measure, gap), abs=1e-12)
    assert ncmi(measure, gap, cells) == pytest.approx(obvious.ncmi(*runs), abs=1e-12)
    assert ncmi_as_published(measure, gap, cells) == pytest.approx(obvious.ncmi_as_published(*runs), abs=1e-12)


@pytest.mark.parametrize("size", [3, 50, 2500])  # the last is counted in several blocks
def test_tau_equals_scipys_when_nothing_ties(size):
    gap, noise = np.random.default_rng(size).normal(size=(2, size))
    assert kendall_tau(gap + noise, gap) == pytest.approx(stats.kendalltau(gap + noise, gap).statistic, abs=1e-12)


def test_a_tied_pair_counts_as_zero():
    assert kendall_tau(np.array([1.0, 1, 2]), np.array([1.0, 2, 3])) == pytest.approx(2 / 3)


@pytest.mark.parametrize("seed", range(5))
def test_only_the_ranks_matter_and_only_tau_has_a_direction(seed):
    measure, gap, cells = runs_with_ties(seed)
    order = np.random.default_rng(seed).permutation(len(gap))
    changed = -np.exp(measure[order])
    assert kendall_tau(changed, gap[order]) == -kendall_tau(measure, gap)
    assert ncmi(changed, gap[order], cells[order]) == ncmi(measure, gap, cells)


def test_ncmi_is_one_for_the_gap_itself_and_zero_for_the_hyper_parameter():
    _, gap, cells = runs_with_ties(0)
    assert ncmi(gap, gap, cells) == pytest.approx(1)
    assert ncmi(cells.astype(float), gap, cells) == pytest.approx(0)


@pytest.mark.parametrize("statistic", [ncmi, ncmi_as_published])
def test_ncmi_is_undefined_without_pairs_or_without_entropy(statistic):
    measure = np.arange(4.0)
    with pytest.raises(UndefinedStatistic, match="no two runs"):
        statistic(measure, measure, np.arange(4))
    with pytest.raises(UndefinedStatistic, match="within each"):
        statistic(measure, np.array([1.0, 1, 2, 2]), np.array([0, 0, 1, 1]))


def test_tau_refuses_one_run_and_nan():
    with pytest.raises(UndefinedStatistic):
        kendall_tau(np.ones(1), np.ones(1))
    with pytest.raises(ValueError, match="NaN"):
        kendall_tau(np.array([1, np.nan]), np.ones(2))


@pytest.mark.parametrize(("precision", "scale"), [(np.float64, 1), (np.float64, 100), (np.float32, 1)])
@pytest.mark.parametrize(("train_size", "test_size"), [(50_000, 10_000), (60_000, 10_000)])
def test_restored_gaps_rank_as_exact_fractions_do(precision, scale, train_size, test_size):
    random = np.random.default_rng(0)
    train = train_size - random.integers(0, 500, 2000)
    test = test_size * 3 // 4 - random.integers(0, 200, 2000)
    exact = stats.rankdata(train * test_size - test * train_size)
    gap = ((scale * train / train_size).astype(precision) - (scale * test / test_size).astype(precision)).astype(float)
    assert not np.array_equal(stats.rankdata(gap), exact)
    assert np.array_equal(stats.rankdata(restore_ties(gap)), exact)


def test_small_real_differences_are_not_taken_for_rounding():
    gap = np.array([0.25, 0.25 + 1e-9, 1e-10, 2e-10])
    assert np.array_equal(restore_ties(gap), gap)

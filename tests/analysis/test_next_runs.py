"""How large a study must be, and what the findings advise."""

import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gensweep import evaluate
from gensweep.analysis.statistics import kendall_tau
from gensweep.analysis.statistics.counts import ranks
from gensweep.analysis.statistics.lead_forecast import growth_in_seeds, seed_share_of_lead
from gensweep.analysis.statistics.power import chance_of_showing, configurations_to_show, tau_to_beat_chance
from tests.analysis.simulated_planning import detections, forecasts


@pytest.mark.parametrize("tests", [1, 3, 20])
def test_the_least_tau_is_that_of_trying_every_order(tests):
    sizes = np.abs([kendall_tau(np.array(order), np.arange(6)) for order in permutations(range(6))])
    passing = [size for size in np.unique(sizes) if np.mean(sizes >= size) * tests <= 0.05]
    assert tau_to_beat_chance(6, tests) == pytest.approx(min(passing, default=math.inf))


def test_the_formula_for_large_studies_meets_the_exact_one():
    assert tau_to_beat_chance(101, 40) == pytest.approx(tau_to_beat_chance(100, 40), rel=0.015)


def test_the_advised_size_shows_a_tau_four_times_in_five():
    size, rho = configurations_to_show(0.4, 10), math.sin(0.2 * math.pi)
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], (600, size))
    found = np.mean([stats.kendalltau(*draw.T, method="exact").pvalue <= 0.005 for draw in draws])
    assert found == pytest.approx(0.8, abs=0.05)
    assert chance_of_showing(0.4, size - 1, 10) < 0.8 <= chance_of_showing(0.4, size, 10)


def test_the_least_tau_foretells_what_beats_chance_in_a_report():
    rows = detections((4, 3), 1, 0.55, 2, 10)
    assert 0 < rows.beats_chance.sum() < 10
    assert ((rows.tau_gap.abs() >= tau_to_beat_chance(12, 2) - 1e-9) != rows.beats_chance).sum() <= 1


@pytest.mark.parametrize("luck", [0.3, 2])
def test_the_seeds_share_of_a_lead_is_what_redrawing_the_seeds_gives(luck):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(100), 3)

    def draw(means):
        gap, *others = means[:, labels] + luck * random.normal(size=(3, 300))
        return ranks(gap + others[0]), ranks(-gap - 1.5 * others[1]), ranks(gap)

    def lead(first, second, gap):
        return abs(kendall_tau(first, gap)) - abs(kendall_tau(second, gap))

    pairs = [(draw(means), draw(means)) for means in random.normal(size=(300, 3, 100))]
    leads = np.array([[lead(*each) for each in pair] for pair in pairs])
    found = np.mean([seed_share_of_lead(*first, labels) for first, _ in pairs[:20]])
    assert found == pytest.approx(leads.var(axis=1, ddof=1).mean() / leads.var(), abs=0.1)


def test_seeds_shrink_only_their_own_share():
    assert growth_in_seeds(4, 1) == pytest.approx(4)
    assert 0.1 + 0.9 / growth_in_seeds(4, 0.9) == pytest.approx(1 / 4)
    assert growth_in_seeds(4, 0.7) == math.inf


def test_the_advised_configurations_mostly_settle_the_lead():
    rows = forecasts(45, 1, 0.2, 60).query("advice == 'run_more'")
    assert len(rows) >= 5
    assert rows.with_configurations.mean() > max(0.5, rows.with_twice.mean())


def runs_for(size=40, seeds=1, luck=0, **noise):
    """Each measure is the gap with so much noise."""
    random = np.random.default_rng(3)
    runs = pd.DataFrame({"lr": np.repeat(np.arange(size), seeds), "seed": [*range(seeds)] * size})
    gap = random.normal(size=size)[runs.lr] + luck * random.normal(size=len(runs))
    return runs.assign(gap=gap, **{name: gap + each * random.normal(size=len(runs)) for name, each in noise.items()})


def findings_of(runs):
    return evaluate(runs, hparams="lr", measures=list(runs.columns[3:]))


def advice_for(*sizes, **options):
    return findings_of(runs_for(*sizes, **options)).next_runs.iloc[0]


def test_a_clear_lead_needs_no_more_runs():
    row = advice_for(good=0.1, poor=2)
    assert (row.advice, row.best, row.other) == ("settled", "good", "poor")
    assert pd.isna(row.configurations_needed)


def test_a_near_copy_is_passed_over():
    assert advice_for(good=0.06, twin=0.06).advice == "near_copy"
    row = advice_for(good=0.06, twin=0.06, poor=2)
    assert (row.advice, row.other) == ("settled", "poor")
    assert f"leaving aside the near copies of {row.best}" in row.sentence


@pytest.mark.parametrize("others", [{}, {"twin": 0.012}, {"poor": 2}])
def test_a_near_copy_that_is_clearly_behind_is_not_offered_instead(others):
    findings = findings_of(runs_for(200, good=0.01, worse=0.14, **others))
    row = findings.next_runs.iloc[0]
    assert findings.statistics.set_index("measure").near_copy_of["worse"] == row.best
    assert (row.advice, row.other) == ("settled", "worse")


def test_a_settled_lead_over_a_near_copy_may_be_too_small_to_matter():
    findings = findings_of(runs_for(200, good=0.01, worse=0.05))
    assert 0 < findings.leaders.difference_low[0] < findings.leaders.difference[0] < 0.05
    assert findings.next_runs.advice[0] == "near_copy"


def test_only_the_configurations_that_a_measure_has_can_be_enough():
    runs = runs_for(80, a=99, b=99)
    runs["b"] = runs.b.where(runs.lr < 8)
    alone, beside = (findings_of(each).next_runs.sentence[0] for each in (runs.drop(columns="a"), runs))
    assert "enough" not in alone
    assert "it has 80, but no measure has values for more than 8" in alone
    assert beside.endswith("but 1 of the measures has values for too few of them.")
    assert findings_of(runs.assign(a=runs.a.where(runs.lr < 60))).next_runs.sentence[0].startswith("The 60 config")


def test_the_advice_never_aims_above_the_ceiling():
    aims = set()
    for luck in 1.5, 2, 2.5, 3, 4, 30:
        findings = findings_of(runs_for(20, 3, luck, a=999))
        row, ceiling = findings.next_runs.iloc[0], findings.ceilings.ceiling[0]
        if ceiling < 0.4:
            assert row.sentence.startswith("Since noise dominates in this study, first widen the grid")
        if ceiling < 0.2:
            assert pd.isna([row.to_show, row.configurations_needed]).all()
            assert "configurations" not in row.sentence
        else:
            assert row.to_show <= ceiling
            assert row.configurations_needed >= configurations_to_show(row.to_show, 1)
        aims.add("none" if ceiling < 0.2 else "lower" if ceiling < 0.4 else "usual")
    assert aims >= {"none", "lower"}


def test_equal_measures_get_no_forecast_from_their_lead():
    row = advice_for(first=0.7, second=0.7)
    assert (row.advice, row.to_show) == ("too_close", 0.05)
    assert f"about {row.configurations_needed:,} configurations, up from 40" in row.sentence


@pytest.mark.parametrize("options", [{"only": 0.1}, {"size": 5, "seeds": 4, "luck": 0.1, "good": 0.1, "poor": 1}])
def test_one_measure_or_a_few_configurations_get_no_forecast(options):
    assert advice_for(**options).advice == "no_forecast"


def test_where_nothing_beats_chance_the_advice_depends_on_size_and_noise():
    small, large = advice_for(12, a=99, b=99), advice_for(80, a=99, b=99)
    assert (small.advice, small.best, small.to_show) == ("nothing_beats_chance", "", 0.4)
    assert 0 <= small.configurations_needed - configurations_to_show(0.4, 2) < 5
    assert "it has 12" in small.sentence
    assert "other measures" in large.sentence
    assert "widen the grid" in advice_for(12, 3, 5, a=999, b=999).sentence

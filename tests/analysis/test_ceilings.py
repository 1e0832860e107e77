"""The ceiling on τ, against plain loops, a closed form and simulated truth."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from gensweep import evaluate, load
from gensweep.analysis.findings.schema import remarks
from gensweep.analysis.statistics.ceiling import (
    ceiling_from_noise,
    ceiling_from_seeds,
    ceiling_from_some_seeds,
    ceiling_without_noise,
)
from tests.analysis.simulated_planning import ceilings_of_a_test_set, ceilings_with_seeds


def runs_of(seeds, noise=0.003, spread=0.02, configurations=12):
    random = np.random.default_rng(seeds)
    runs = pd.DataFrame({"lr": np.repeat(np.arange(configurations), seeds), "seed": [*range(seeds)] * configurations})
    test_acc = 0.8 + spread * runs.lr / configurations + noise * random.normal(size=len(runs))
    return runs.assign(train_acc=0.99, test_acc=test_acc, m=runs.lr + random.normal(size=len(runs)))


def ceiling_of(runs, gap="train_acc-test_acc", measures="m", **options):
    return evaluate(runs, gap=gap, hparams="lr", measures=measures, **options).ceilings.iloc[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_ceiling_from_seeds_is_that_of_a_plain_loop(seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(7), random.integers(2, 5, 7)))
    gap = np.round(labels + random.normal(size=len(labels)))
    rank, runs = rankdata(gap), np.arange(len(gap))
    pairs = list(combinations(runs, 2))

    def tau(means):
        signs = [np.sign((means[i] - means[j]) * (gap[i] - gap[j])) for i, j in pairs if labels[i] != labels[j]]
        return sum(signs) / len(pairs)

    with_own = tau([rank[labels == labels[i]].mean() for i in runs])
    without_own = tau([rank[(labels == labels[i]) & (runs != i)].mean() for i in runs])
    assert ceiling_from_seeds(gap, labels) == pytest.approx(math.sqrt(with_own * without_own))
    assert ceiling_without_noise(gap, labels) == pytest.approx(tau(gap))


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
def test_normal_gaps_give_the_closed_form(share):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(2000), 4)
    gap = math.sqrt(1 - share) * random.normal(size=2000)[labels] + math.sqrt(share) * random.normal(size=8000)
    expected = 2 / math.pi * math.asin(math.sqrt(1 - share))
    assert ceiling_from_seeds(gap, labels) == pytest.approx(expected, abs=0.02)
    assert ceiling_from_noise(gap, np.full(8000, share), np.arange(8000)) == pytest.approx(expected, abs=0.02)
    some = (labels < 600) | (np.arange(8000) % 4 == 0)
    ceiling, low, high = ceiling_from_some_seeds(gap[some], labels[some])
    assert ceiling == pytest.approx(expected, abs=0.03)
    assert low < ceiling < high < low + 0.1


@pytest.mark.parametrize("kind", ["two clusters", "skewed gaps", "tied gaps", "uneven noise", "heavy-tailed noise"])
def test_the_ceiling_holds_where_the_closed_form_does_not(kind):
    rows = ceilings_with_seeds(kind, 3, 0.3, 12)
    assert rows.found.mean() == pytest.approx(rows.true.mean(), abs=0.05)


def test_the_ceiling_of_a_shared_test_set_is_near_the_truth():
    rows = ceilings_of_a_test_set(2000, 0.5, 10)
    assert rows.found.mean() == pytest.approx(rows.true.mean(), abs=0.06)


def test_the_test_set_is_not_counted_again_beside_seeds():
    runs = runs_of(3)
    unknown, known, tiny = (ceiling_of(runs, test_size=size) for size in (None, 100_000, 10))
    assert unknown.ceiling == known.ceiling == tiny.ceiling
    gap = runs.train_acc - runs.test_acc
    assert known.seed_share == pytest.approx(gap.groupby(runs.lr).var().mean() / gap.var())
    assert known.test_set_share == pytest.approx((runs.test_acc * (1 - runs.test_acc)).mean() / 200_000 / gap.var())
    assert tiny.test_set_share == tiny.seed_share
    assert "--test-size" in remarks(unknown.reason)["test_set_share"]
    assert (known.noise_from, known.noise_dominates) == ("seeds", False)


def test_dominating_noise_is_named_unless_a_measure_is_well_above_the_ceiling():
    runs = runs_of(4, noise=0.02).assign(lucky=lambda runs: -runs.test_acc)
    plain, lucky = ceiling_of(runs), ceiling_of(runs, measures="lucky")
    assert plain.noise_dominates
    assert plain.sentence.startswith("Noise dominates in this study")
    assert (lucky.ceiling, lucky.noise_from, lucky.noise_dominates) == (plain.ceiling, "seeds", False)
    assert "dominates" not in lucky.sentence
    assert "sees part of each seed's luck" in lucky.sentence


def test_a_ceiling_that_the_hyper_parameters_refute_is_withheld():
    runs = runs_of(1, noise=0.0005, configurations=48)
    runs = runs.assign(width=runs.lr % 6, lr=runs.lr // 6)
    options = {"gap": "train_acc-test_acc", "hparams": ["lr", "width"], "measures": "m"}
    findings = evaluate(runs, test_size=100, **options)
    row = findings.ceilings.iloc[0]
    assert findings.baselines.tau_hparams[0] > 0.85
    assert np.isnan(row.ceiling)
    assert (row.noise_from, row.noise_dominates, row.sentence) == ("", False, "")
    assert "hyper-parameters" in remarks(row.reason)["ceiling"]
    assert evaluate(runs, test_size=1_000_000, **options).ceilings.ceiling[0] > 0.9


@pytest.mark.parametrize(("configurations", "repeats"), [(45, 4), (45, 7), (4, 4)])
def test_too_few_repeats_leave_the_test_set_or_a_reason(configurations, repeats):
    runs = runs_of(2, configurations=configurations).query(f"seed == 0 or lr < {repeats}")
    row = ceiling_of(runs)
    assert np.isnan([row.ceiling, row.seed_share]).all()
    assert "fewer than 8" in remarks(row.reason)["seed_share"]
    assert ceiling_of(runs, test_size=10_000).noise_from == "test_set"


def test_many_seeds_of_two_configurations_do_not_stand_for_the_grid():
    assert np.isnan(ceiling_of(runs_of(20).query("seed == 0 or lr < 2")).ceiling)


@pytest.mark.parametrize("repeats", [4, 9, 14, 25, 45])
def test_one_failed_repeat_moves_the_ceiling_little_or_withholds_it(repeats):
    runs = runs_of(2, noise=0.0003, configurations=45).query(f"seed == 0 or lr < {repeats}")
    row = ceiling_of(runs.assign(test_acc=runs.test_acc.mask(runs.index == 1, 0.99)))
    assert not row.noise_dominates
    assert row.ceiling > 0.8 or (repeats < 14 and np.isnan(row.ceiling))


def test_a_few_repeats_give_a_ceiling_near_the_truth_or_none():
    for seeds in "2 for a fifth of them", "2 for the lowest fifth":
        clear = ceilings_with_seeds("normal", seeds, 0.05, 12)
        assert len(clear) == 12
        assert clear.found.mean() == pytest.approx(clear.true.mean(), abs=0.04)
    pure_noise = ceilings_with_seeds("normal", "2 for a fifth of them", 0.9999, 60)
    assert (pure_noise.found > 0.2).sum() <= 1


def test_one_seed_gives_a_figure_that_ignores_seeds_in_any_unit():
    runs = runs_of(1).assign(test_error=lambda runs: 1 - runs.test_acc, gap=lambda runs: runs.train_acc - runs.test_acc)
    row = ceiling_of(runs, test_size=10_000)
    assert row.noise_from == "test_set"
    assert "ignor" in row.sentence
    assert np.isnan(row.seed_share)
    in_percent = runs.assign(**{name: 100 * runs[name] for name in ("train_acc", "test_acc", "test_error", "gap")})
    without_training = runs.drop(columns="train_acc").rename(columns={"test_acc": "test_accuracy"})
    for same, gap in (in_percent, "train_acc-test_acc"), (runs, "test_error"), (runs, "gap"), (without_training, "gap"):
        assert ceiling_of(same, gap, test_size=10_000).ceiling == pytest.approx(row.ceiling, abs=0.01)
    assert ceiling_of(runs, test_size=4000).ceiling < row.ceiling - 0.1


@pytest.mark.parametrize(
    ("gap", "size", "why"),
    [
        ("train_acc-test_acc", None, "--test-size"),
        ("test_loss-train_loss", 100, "losses"),
        ("hours", 100, "no test acc"),
    ],
)
def test_without_seeds_a_null_has_its_reason(gap, size, why):
    runs = runs_of(1).assign(
        train_loss=0.01, test_loss=lambda runs: 0.2 + runs.lr / 100, hours=lambda runs: runs.lr / 99
    )
    row = ceiling_of(runs, gap, test_size=size)
    assert np.isnan(row.ceiling)
    assert (row.sentence, row.noise_dominates) == ("", False)
    assert why in row.reason


def test_a_gap_of_losses_has_a_ceiling_from_its_seeds():
    runs = runs_of(3).assign(train_loss=0.01, test_loss=lambda runs: 10 * (1 - runs.test_acc))
    assert ceiling_of(runs, "test_loss-train_loss").ceiling == ceiling_of(runs).ceiling
    huge = ceiling_of(runs.assign(test_loss=1e200 * runs.test_loss), "test_loss-train_loss")
    assert huge.seed_share == pytest.approx(ceiling_of(runs).seed_share)


def test_seeds_of_one_configuration_have_no_ceiling():
    assert "one configuration" in ceiling_of(runs_of(6, configurations=1), test_size=100).reason


@pytest.mark.parametrize("kept", ["seed < 3", "seed == 0", "seed == 0 or lr < 3", "seed == 0 or lr < 14"])
def test_the_order_of_the_rows_changes_nothing(kept):
    runs = (
        runs_of(3, noise=0.002, configurations=36)
        .query(kept)
        .round(3)
        .assign(other=lambda runs: runs.m + np.sin(9 * runs.m))
    )
    options = {"gap": "train_acc-test_acc", "hparams": "lr", "measures": ["m", "other"], "test_size": 20_000}
    first, second = evaluate(runs, **options), evaluate(runs.sample(frac=1, random_state=1), **options)
    assert first.ceilings.ceiling.notna().all()
    pd.testing.assert_frame_equal(first.ceilings, second.ceilings, check_exact=True)
    pd.testing.assert_frame_equal(first.next_runs, second.next_runs, check_exact=True)


def test_the_thesis_has_a_ceiling_above_its_best_measure():
    findings = evaluate(load("thesis").query("group == 'control'"), measures="sotl")
    assert findings.statistics.tau_gap[0] < findings.ceilings.ceiling[0] < 0.95

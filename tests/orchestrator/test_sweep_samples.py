"""Axes that are distributions."""

import itertools
import math
from collections import Counter

import pytest
from scipy.stats import qmc

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep, select, sobol

LR, DECAY = "lr: {log_uniform: [1e-4, 0.1]}", "weight_decay: {uniform: [0, 0.01]}"
PLUGINS = """\
def net(blocks=2, scale=1.0, other=None, hidden=(8,)):
    pass


def second(heads=1):
    pass
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "own.py").write_text(PLUGINS)

    def load(text, *changes):
        (tmp_path / "s.yaml").write_text(text)
        return load_sweep(str(tmp_path / "s.yaml"), changes)

    return load


def sampled(*axes, samples=16):
    return f"grid: {{{', '.join(axes)}}}\nsamples: {samples}\n"


def column(sweep, key, group="all"):
    return [run.config.settings()[key] for run in sweep.runs if run.group == group]


def ids(sweep):
    return [run.run_id for run in sweep.runs]


def test_draws_and_ids_never_change(load):
    """The same under scipy 1.12, 1.15 and 1.17. A change here orphans the runs of every sampled sweep."""
    axes = LR, DECAY, "width: {log_uniform: [4, 64]}", "optimizer: {choice: [sgd, adam, adamw]}"
    runs = load(sampled(*axes, samples=1000)).runs
    found = [
        (run.config.lr, run.config.weight_decay, run.config.width, run.config.optimizer, run.run_id) for run in runs
    ]
    assert found[:3] + found[-1:] == [
        (0.002663, 0.00494, 9, "adam", "3789a2fc1f9ae3a5"),
        (0.05172, 0.00865, 31, "sgd", "a8f738867b0db1f1"),
        (0.01062, 0.00161, 7, "adamw", "edb9bd9ff80150bd"),
        (0.0009797, 0.00396, 47, "adam", "9790f66189baf47d"),
    ]


def test_a_scipy_that_draws_other_points_is_refused(load, monkeypatch):
    plain = qmc.Sobol
    monkeypatch.setattr(qmc, "Sobol", lambda dimensions, **options: plain(dimensions, seed=1))
    sobol.sobol_points.cache_clear()
    with pytest.raises(InputError, match="every sampled run would get a new id"):
        load(sampled(LR))


def test_the_draws_fill_their_ranges_evenly(load):
    """Sixteen Sobol points have one in each sixteenth of an axis, and one in each cell of the 4×4 grid."""
    sweep = load(sampled(LR, DECAY))
    first = [(math.log10(lr) + 4) / 3 for lr in column(sweep, "lr")]
    second = [decay / 0.01 for decay in column(sweep, "weight_decay")]
    assert sorted(int(16 * x) for x in first) == sorted(int(16 * y) for y in second) == list(range(16))
    assert len({(int(4 * x), int(4 * y)) for x, y in zip(first, second, strict=True)}) == 16


def test_whole_numbers_and_choices_are_equally_likely_with_both_ends(load):
    sweep = load(sampled(LR, "depth: {uniform: [1, 4]}", "batch_size: {log_uniform: [1, 3]}", "flip: [true]"))
    assert Counter(column(sweep, "depth")) == {1: 4, 2: 4, 3: 4, 4: 4}
    assert column(sweep, "batch_size").count(1) == 8  # [1, 2) is half of [1, 4) on a log scale
    assert set(map(repr, column(sweep, "batch_size"))) == {"1", "2", "3"}
    assert Counter(column(load(sampled(LR, "model: {choice: [mlp, vgg]}")), "model")) == {"mlp": 8, "vgg": 8}


def test_a_narrow_range_keeps_its_draws_apart(load):
    for kind in "uniform", "log_uniform":
        values = column(load(sampled(f"momentum: {{{kind}: [0.99, 0.991]}}", samples=64)), "momentum")
        assert len(values) == 64 and min(values) >= 0.99 and max(values) <= 0.991


def test_draws_are_crossed_with_listed_axes_and_seeds(load):
    sweep = load(sampled("width: [4, 8]", LR, DECAY, samples=5) + "seeds: [0, 1]")
    draws = [(run.config.lr, run.config.weight_decay) for run in load(sampled(LR, DECAY, samples=5)).runs]
    found = [((c.lr, c.weight_decay), c.width, c.seed) for c in (run.config for run in sweep.runs)]
    assert found == list(itertools.product(draws, [4, 8], [0, 1]))
    assert sweep.axes == {"all": ["width", "lr", "weight_decay", "sampled:lr", "sampled:weight_decay"]}
    assert len(select(sweep, [f"lr={draws[2][0]}"])) == 4


def test_more_samples_keep_the_runs_whatever_the_order_of_keys(load):
    few = ids(load(sampled(LR, DECAY, samples=1)))
    for count in 7, 8, 33:
        more = ids(load(sampled(DECAY, LR), f"samples={count}"))
        assert len(more) == count and more[: len(few)] == few
        few = more


def test_set_writes_a_distribution_as_the_file_does(load):
    written = ids(load(sampled(LR, DECAY)))
    assert ids(load(sampled(DECAY), "lr={log_uniform: [1e-4, 0.1]}")) == written
    assert ids(load(f"grid: {{lr: [1, 2], {DECAY}}}", "lr={log_uniform: [1e-4, 0.1]}", "samples=16")) == written


def test_groups_and_set_leave_the_other_axes_their_draws(load):
    groups = "groups: {a: {}, fixed: {lr: 0.1}, more: {grid: {dropout: {uniform: [0, 0.5]}}}, fewer: {samples: 4}}"
    sweep, decays = load(sampled(LR, DECAY) + groups), column(load(sampled(LR, DECAY)), "weight_decay")
    assert [column(sweep, "weight_decay", group) for group in sweep.axes] == [decays, decays, decays, decays[:4]]
    assert column(load(sampled(LR, DECAY), "lr=0.1"), "weight_decay") == decays
    assert len(load(sampled(LR), "lr=0.1").runs) == 1
    assert len(column(load(sampled(LR) + groups, "samples=9"), "lr", "fewer")) == 9


def test_equal_draws_are_one_run_and_that_is_said(load):
    sweep = load(sampled("depth: {uniform: [1, 3]}"))
    assert sorted(column(sweep, "depth")) == [1, 2, 3]
    assert sweep.notes == ("Only 3 of the 16 samples of depth differ; each is trained once.",)


@pytest.mark.parametrize(
    ("axis", "kind", "has_note"),
    [
        ("model.blocks: {uniform: [1, 1e3]}", int, False),
        ("model.blocks: {uniform: [1.0, 100]}", float, False),
        ("model.scale: {uniform: [1, 100]}", float, False),
        ("model.other: {uniform: [1, 100]}", int, True),
        ("model.other: {log_uniform: [1e-3, 1]}", float, False),
        ("model.hidden: {choice: [[8], [16, 8]]}", list, False),
    ],
)
def test_a_plugin_s_argument_is_whole_unless_its_default_or_the_range_says_otherwise(load, axis, kind, has_note):
    sweep = load(sampled(axis, LR) + "base: {model: 'own.py:net'}")
    assert set(map(type, column(sweep, axis.partition(":")[0]))) == {kind}
    assert any("whole numbers" in note for note in sweep.notes) == has_note


def test_plugins_can_be_chosen_among(load):
    sweep = load(sampled("model: {choice: ['own.py:net', 'own.py:second']}", "model.heads: [2]", LR))
    assert len(sweep.plugins) == 2
    assert Counter(run.config.settings().get("model.heads") for run in sweep.runs) == {None: 8, 2: 8}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"grid: {{{LR}}}", "grid.lr: a distribution needs a number of draws"),
        ("grid: {lr: [1, 2]}\nsamples: 4", "line 2, samples: no axis is a distribution"),
        (f"base: {{{LR}}}", "move it under `grid:`"),
        (f"groups: {{a: {{{LR}}}}}", "move it under `grid:`"),
        (f"grid: {{{LR}, samples: 4}}", "move it to the top level"),
        (sampled(LR, samples=0), "from 1 to 100,000"),
        (sampled(LR, samples=2.5), "from 1 to 100,000"),
        (sampled(LR, samples="1e12"), "from 1 to 100,000"),
        (sampled(LR, "width: [1, 2]", samples=100_000), "has 200,000 runs"),
        (sampled("lr: {loguniform: [1, 2]}"), "did you mean 'log_uniform'"),
        (sampled("lr: {}"), "give one"),
        (sampled("lr: {uniform: [1, 2], choice: [1]}"), "give one"),
        (sampled("lr: {uniform: [1, 2, 3]}"), "two ends"),
        (sampled("lr: {uniform: [2, 1]}"), "lower end first"),
        (sampled("lr: {uniform: [0, 1]}"), "greater than 0"),
        (sampled("dropout: {log_uniform: [0, 0.5]}"), "no logarithm"),
        (sampled("width: {uniform: [1.5, 4]}"), "not a value of width"),
        (sampled("model: {uniform: [mlp, vgg]}"), "write choice"),
        (sampled("model: {choice: []}"), "empty"),
        (sampled("seed: {uniform: [0, 9]}"), "seeds make repeats"),
        (sampled("ema_gamma: {uniform: [0.5, 0.9]}"), "changes no run"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(load, text, words):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert words in str(refusal.value)

"""--only."""

import pytest

from gensweep.errors import InputError
from gensweep.orchestrator.sweep import load_sweep, select


@pytest.fixture(scope="module")
def thesis():
    return load_sweep("thesis")


def test_no_condition_keeps_every_run(thesis):
    assert select(thesis, []) == thesis.runs


def test_values_are_alternatives_and_conditions_all_hold(thesis):
    runs = select(thesis, ["group=mlp", "lr=1e-2, 6e-3", "width=[16,12.0]", "depth=2"])
    assert [(run.group, run.config.lr, run.config.width, run.config.depth) for run in runs] == [
        ("mlp", lr, width, 2) for lr in (0.006, 0.01) for width in (12, 16)
    ]


@pytest.mark.parametrize(
    ("condition", "groups"),
    [
        ("augment=true", {"augmentation", "logit_averaging"}),
        ("augment=false", {"control", "sgld", "mlp", "resnet"}),
        ("init=torch", {"mlp"}),
        ("optimizer=sgld", {"sgld"}),
    ],
)
def test_settings_match_as_they_take_effect(thesis, condition, groups):
    assert select(thesis, [condition]) == tuple(run for run in thesis.runs if run.group in groups)


@pytest.mark.parametrize("axis", ["temperature=[1,0]", "temperature=[0,1]"])
def test_a_setting_with_no_effect_does_not_pull_in_other_groups(axis):
    runs = select(load_sweep("thesis", [axis]), ["temperature=1"])
    assert [(run.group, run.config.temperature) for run in runs] == [("sgld", 1.0)] * 45


def test_a_shared_run_is_found_in_each_group():
    sweep = load_sweep("thesis", ["model=mlp"])
    assert [run.group for run in select(sweep, [f"run_id={sweep.runs[0].run_id}"])] == ["control", "mlp", "resnet"]


def test_by_what_is_measured(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("groups: {a: {measures: [sotl]}, b: {measures: [tse_ema], grid: {ema_gamma: [0.5, 0.9]}}}")
    sweep = load_sweep(str(path))
    assert select(sweep, ["measures=sotl"]) == sweep.runs[:1]
    assert select(sweep, ["ema_gamma=9e-1"]) == sweep.runs[1:]
    with pytest.raises(InputError, match="no measure of this sweep reads noise_draws"):
        select(sweep, ["noise_draws=100"])


@pytest.mark.parametrize(
    ("only", "words"),
    [
        (["lr=0.5"], "0.001, 0.0016, 0.003, 0.006, 0.01."),
        (["lr=fast"], "0.001, 0.0016, 0.003, 0.006, 0.01."),
        (["width=8,61"], "'61' for width; choose from 8, 12, 16."),
        (["views=true"], "choose from 1, 4."),
        (["group=MLP"], "control, augmentation, logit_averaging, sgld, mlp, resnet."),
        (["run_id=abc"], "and 240 more."),
        (["group=mlp", "model=resnet"], "have mlp for model"),
        (["gruop=mlp"], "did you mean 'group'"),
        (["mlp"], "KEY=V"),
    ],
)
def test_a_condition_that_matches_nothing_says_what_would(thesis, only, words):
    with pytest.raises(InputError) as caught:
        select(thesis, only)
    assert str(caught.value).startswith(f"--only {only[-1]!r}: ")
    assert words in str(caught.value)

"""What --dry-run says of a grid that is too small."""

import pytest

SWEEP = """\
name: small
base: {dataset: digits, model: mlp, max_epochs: 1, measures: [sotl, tse_ema]}
grid: {lr: [0.01, 0.03, 0.1, 0.3], width: [4, 8]}
"""
WIDER = "--set", "width=[4,5,6,7,8]"
SEEDS = "--set", "seeds=[0,1,2,3]"


@pytest.fixture
def plan(lab):
    (lab.folder / "small.yaml").write_text(SWEEP)
    return lambda *words: lab.run("train", "small.yaml", "--dry-run", *words)


def test_a_small_grid_is_told_the_tau_that_it_would_take(plan):
    # Of the orders of 8 runs, 1.4% have |τ| ≥ 20/28 and 3.1% have |τ| ≥ 18/28; two measures may have 2.5% each.
    assert "grid has only 8 configurations. With 2 measures, it takes a τ of about 0.71 to beat chance." in plan()
    assert "not even a perfect one" in plan("--set", "lr=[0.1,0.3]")
    assert "says nothing of other configurations" in plan("--set", "lr=[0.1,0.3]", *SEEDS)


def test_seeds_are_no_configurations_and_only_shrinks_no_grid(plan):
    assert "only 8 configurations" in plan(*SEEDS)
    assert "Warning" not in plan(*WIDER, "--only", "width=4")


def test_too_few_seeds_take_one_line(plan, lab):
    assert "sign error" in plan("--set", "seeds=[0,1,2]")
    assert "sign error" not in plan(*SEEDS)
    demo = lab.run("launch", "demo", "--dry-run")
    assert demo.count("sign error") == demo.count("Warning") == 1


def test_a_capacity_test_needs_no_large_grid(plan):
    assert "Warning" not in plan("--set", "random_labels=[0,1]", "--set", "lr=0.1")


def test_a_sampled_sweep_is_told_to_raise_samples_and_what_a_sign_error_takes(plan):
    rate, momentum = "lr={log_uniform: [0.01, 0.3]}", "momentum={uniform: [0, 0.9]}"
    said = plan("--set", rate, "--set", "samples=4", *SEEDS)
    assert "only 8 configurations" in said and "Raising `samples`" in said and "sign error" not in said
    said = plan("--set", rate, "--set", momentum, "--set", "width=4", "--set", "samples=32", *SEEDS)
    assert "Warning" not in said and "no robust sign error: that takes configurations that differ in one" in said

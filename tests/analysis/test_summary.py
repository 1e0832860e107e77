"""The first sentences answer the question, and agree with the tables."""

import numpy as np
import pytest

import gensweep
from tests.analysis.test_beyond import HPARAMS, study


def summary(runs, measures, **options):
    return gensweep.evaluate(runs, hparams=HPARAMS, measures=measures, **options).summary


def test_the_thesis_control_group_in_three_sentences():
    runs = gensweep.load("thesis")
    findings = gensweep.evaluate(runs[runs.group == "control"])
    which, how_good, adds = findings.summary[:3]
    assert which.startswith("Use sotl:") and "rises" in which
    assert "0.64" in how_good and f"{findings.ceilings.ceiling[0]:.2f}" in how_good
    assert adds.startswith("It is not shown to add") and "0.18" in adds
    assert "τ = 0.67, neither clearly better nor worse" in findings.summary[3]
    assert "fitted to the other runs' gaps" in findings.summary[3]


def test_the_hyper_parameters_are_compared_on_the_runs_that_have_the_measure():
    runs = study()
    runs["gap"] -= runs.lr
    runs["m"] = (runs.gap**3).where(runs.lr == 0.1)
    findings = gensweep.evaluate(runs, hparams=HPARAMS, measures="m")
    lead = findings.leaders.set_index("against").loc["all_hparams"]
    assert lead.tau_other < findings.baselines.tau_hparams[0] - 0.2
    assert f"τ = {lead.tau_other:.2f} on the runs that have the measure, clearly worse" in findings.summary[3]


def test_a_measure_that_adds_comes_with_the_warning_about_interactions():
    found = summary(study(link=2), "m")
    assert found[2].startswith("It adds to the hyper-parameters:")
    assert any("interaction" in sentence for sentence in found)
    assert summary(study(link=2), "m", beyond="train_loss")[2].startswith(
        "It adds to the hyper-parameters and train_loss"
    )


def test_a_measure_that_sees_the_test_set_is_not_recommended():
    runs = study()
    runs["val_loss"] = runs.gap + np.random.default_rng(1).normal(0, 0.001, len(runs))
    found = summary(runs, ["m", "val_loss"])
    assert found[0].startswith("Use m") and any("val_loss scores higher than m" in sentence for sentence in found)
    leaders = gensweep.evaluate(runs, hparams=HPARAMS, measures=["m", "val_loss"]).leaders.set_index("against").best
    assert leaders.to_dict() == {"second": "val_loss", "rival": "val_loss", "all_hparams": "m"}
    assert summary(runs, "val_loss")[0].startswith("Only measures that seem to see the test set")


def test_a_measure_that_few_runs_have_yields_to_one_that_most_have():
    runs = study()
    runs["rare"] = (runs.gap**3).where(runs.seed == 0)
    found = summary(runs, ["m", "rare"])
    assert found[0].startswith("Use m") and "best" not in found[0]
    assert any(sentence.startswith("rare scores higher") for sentence in found)
    assert "runs that have it" in summary(runs, "rare")[1]


def test_a_sign_that_differs_between_groups_is_said_at_once():
    runs = study(seeds=3)
    runs["group"] = runs.seed.map({0: "a", 1: "b", 2: "c"})
    runs["m"] = (runs.gap**3 + runs.m / 1e5) * np.where(runs.group == "c", -1, 1)
    assert "2 of the 3 groups" in (first := summary(runs.assign(seed=0), "m")[0]) and "the opposite in c" in first


@pytest.mark.parametrize("runs", [study(), study(seeds=1)[:10]])
def test_when_nothing_beats_chance_it_says_what_would_help_and_names_no_leader(runs):
    noise = np.random.default_rng(2).normal(size=(2, len(runs)))
    findings = gensweep.evaluate(runs.assign(x1=noise[0], x2=noise[1]), hparams=HPARAMS, measures="x*")
    assert findings.summary[0].startswith("No measure ranks the gap better than chance")
    assert "configurations" in findings.summary[1]
    assert not any(name in " ".join([*findings.summary, *findings.leaders.sentence]) for name in ("x1", "x2"))

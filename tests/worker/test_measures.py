"""The sums of losses, and what holds for every measure."""

import copy
import json

import pytest
import torch
from torch.nn import functional as F

from gensweep.errors import InputError
from gensweep.worker.config import THESIS_MEASURES
from gensweep.worker.measures import MEASURES, MeasureConfig, requests
from gensweep.worker.measures.choosing import matching
from gensweep.worker.sweep_run import sweep_run
from tests.worker import obvious
from tests.worker.linear import LinearRun
from tests.worker.samples import digit_images, digits, every_group, finished, measured, same, small, trained


@pytest.mark.parametrize("epochs", [1, 49, 50, 51, 400])
def test_sums_of_a_geometric_loss_curve(epochs):
    def series(ratio, first=1):
        return (ratio**first - ratio ** (epochs + 1)) / (1 - ratio)

    run = LinearRun(losses=[0.99**epoch for epoch in range(1, epochs + 1)])
    assert measured("sotl", run)["value"] == pytest.approx(series(0.99))
    assert measured("sotl_e50", run)["value"] == pytest.approx(series(0.99, max(1, epochs - 49)))
    assert measured("tse_ema", run)["value"] == pytest.approx(series(0.99 * 0.95))
    assert measured("tse_ema", run, ema_gamma=0.5)["value"] == pytest.approx(series(0.99 * 0.5))


@every_group
def test_only_logit_averaging_is_scored_on_views_and_then_on_the_test_set_too(group):
    images, sets = digit_images(), digits()
    trainer = trained(small(group), 2, sets[0])
    run, network = finished(trainer, *sets), obvious.Network(trainer.config, trainer.weights["final"])
    for examples, scores, pixels, labels in [
        (run.train, run.train_scores, *images[:2]),
        (run.test, run.test_scores, *images[2:]),
    ]:
        assert examples.views.shape == (40, 4, 3) if group == "logit_averaging" else examples.views is None
        logits, labels = network.logits(obvious.inputs(pixels, images[0], examples.views, 1)), torch.tensor(labels)
        torch.testing.assert_close(scores.losses.float(), F.cross_entropy(logits, labels, reduction="none"))
        assert scores.errors.tolist() == (logits.argmax(1) != labels).tolist()


def all_seven(run, names=THESIS_MEASURES, **settings):
    rows = {name: measured(name, run, **{"noise_draws": 4} | settings) for name in names}
    return {name: (row["value"], row["standard_error"], row["reason"]) for name, row in rows.items()}


def test_measures_change_nothing_and_do_not_depend_on_each_other_or_the_global_generator():
    sets = digits()
    trainer = trained(small("resnet", views=2, lr=0.1), 10, sets[0])
    before = copy.deepcopy([trainer.weights, trainer.network.state_dict(), sets[0].inputs])
    random_state = torch.manual_seed(1).get_state()
    together = all_seven(finished(trainer, *sets), gradient_examples=10)
    same(torch.get_rng_state(), random_state)
    same([trainer.weights, trainer.network.state_dict(), sets[0].inputs], before)
    assert all(value is not None for value, _, _ in together.values())
    torch.manual_seed(2)
    for name in THESIS_MEASURES:
        assert all_seven(finished(trainer, *sets), [name], gradient_examples=10) == {name: together[name]}


@pytest.mark.parametrize("state", ["diverged", "max_epochs"])  # a check that ends early can miss the divergence
def test_every_measure_of_a_diverged_run_is_null_with_the_reason(state):
    trainer = trained(small(lr=1e12), 1, digits()[0])
    trainer.state = state
    assert set(all_seven(finished(trainer, *digits())).values()) == {(None, None, "the run diverged")}


def test_a_measure_that_overflows_is_null_and_costs_no_other():
    results = all_seven(LinearRun(), sensitivity_sigma=1e38)
    assert [name for name, (value, _, _) in results.items() if value is None] == ["value_sensitivity"]
    assert results["value_sensitivity"][2].startswith("it came out as")


def test_a_request_holds_only_the_settings_that_its_measure_reads():
    asked = requests(MeasureConfig(measures=("tse_ema", "sotl", "tse_ema"), ema_gamma=0.5, noise_draws=7))
    assert [(r.name, json.loads(r.settings)) for r in asked] == [("tse_ema", {"ema_gamma": 0.5}), ("sotl", {})]


@pytest.mark.parametrize(
    ("name", "remedy"), [("TSE-EMA", "did you mean tse_ema"), ("zzz", "`gensweep measures` lists them")]
)
def test_an_unknown_measure_names_the_right_one(name, remedy):
    with pytest.raises(InputError, match=remedy):
        requests(MeasureConfig(measures=(name,)))


@pytest.fixture(
    scope="module",  # so it comes before the pretend GPU, which slows the CPU's work too
    params=[small(), small("mlp"), small("resnet"), small("resnet", views=4)],
    ids=["control", "mlp", "bn", "views"],  # views on resnet, since so small a skipinit is slow to leave chance
)
def cpu_trainer(request):
    return trained(request.param, 25, digits(200)[0])


@pytest.mark.slow
def test_measures_on_a_gpu_are_the_cpus(cpu_trainer, cuda, is_real_gpu):
    trainer, draws = cpu_trainer, 100 if is_real_gpu else 10
    on_cpu, on_gpu = (
        all_seven(sweep_run(trainer.config, trainer.losses, trainer.weights.get, *sets), noise_draws=draws)
        for sets in (digits(200), digits(200, cuda))
    )
    for name, (value, error, _) in on_cpu.items():
        # Each device draws its own weight noise.
        allowed = 1e-3 * value if error is None else 4 * (error**2 + on_gpu[name][1] ** 2) ** 0.5
        assert on_gpu[name][0] == pytest.approx(value, abs=allowed), name


def test_only_a_name_of_their_own_takes_the_measures_that_train_again():
    retraining = {"instability", "disagreement", "ticket_sparsity"}
    assert set(matching("retraining")) == retraining == MEASURES.keys() - matching("all")
    assert matching("*") == matching("all") and matching("*ability") == ["prunability"]
    assert matching("ticket_*") == ["ticket_sparsity"]
    cheap = set(matching("cheap"))
    assert {"sotl", "margin", "alpha", "param_norm"} < cheap
    assert not cheap & {"value_sensitivity", "hessian_trace", *retraining}

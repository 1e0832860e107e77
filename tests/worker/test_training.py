from io import BytesIO

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from gensweep.worker.data.images import ImageExamples
from gensweep.worker.evaluation import means_up_to, score
from gensweep.worker.networks import build_network
from gensweep.worker.training import stopping
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.trainer import Trainer
from tests.worker import obvious
from tests.worker.samples import CPU, GROUPS, digit_images, digits, every_group, same, small, trained

PIXELS, LABELS = digit_images().train_images, torch.from_numpy(digit_images().train_labels)


def in_float64():
    images = obvious.inputs(PIXELS, PIXELS, dtype=torch.float64)[:, 0].movedim(1, -1).contiguous()
    return ImageExamples(images, LABELS, black=images.min()[None])


def recorded_noise(steps):
    noises, step = [], steps.optimizer.step

    def recording(gradients):
        step(gradients)
        noises.append([noise.clone() for noise in steps.optimizer.noises])

    if steps.config.optimizer == "sgld":
        steps.optimizer.step = recording
    return noises


# In float32 a ReLU can fall on the other side of zero, so it is float64 that makes the comparison sharp.
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-3)])
@pytest.mark.parametrize(
    "config",
    [*map(small, GROUPS), small(momentum=0.9, weight_decay=0.01), small(batch_size=39), small(batch_size=64)],
    ids=[*GROUPS, "momentum", "last batch of one", "one short batch"],
)
def test_losses_and_weights_are_those_of_a_plain_loop_given_the_same_draws(config, dtype, tolerance):
    network = build_network(config, CPU).to(dtype)
    plain = obvious.Network(config, network.state_dict())
    sgd = torch.optim.SGD(plain.weights, config.lr, config.momentum, weight_decay=config.weight_decay)
    sgld = obvious.SGLD(plain.weights, config.lr, config.temperature, 40)
    steps = Steps(config, network, in_float64() if dtype == torch.float64 else digits()[0])
    noises = recorded_noise(steps)
    for epoch in (1, 2, 3):
        our_loss, losses = steps.run_epoch(epoch), []
        inputs = obvious.inputs(PIXELS, PIXELS, steps.examples.views, config.crop_padding, dtype)
        for index in steps.order.split(config.batch_size):
            loss = F.cross_entropy(plain.logits(inputs[index], training=True), LABELS[index])
            losses.append(loss.item())
            sgd.zero_grad()
            loss.backward()
            sgld.step([w.grad for w in plain.weights], noises.pop(0)) if config.optimizer == "sgld" else sgd.step()
        assert our_loss == pytest.approx(np.mean(losses), rel=tolerance)
    ours = obvious.Network(config, network.state_dict())
    for part in ("weights", "means", "variances"):
        torch.testing.assert_close(getattr(ours, part), getattr(plain, part), rtol=0, atol=tolerance)


@every_group
def test_each_epoch_trains_once_on_every_image_as_its_group_transforms_it(group):
    def draws(epoch, seed=0):
        steps = Steps(small(group, seed=seed), build_network(small(group), CPU), digits()[0])
        steps.begin_epoch(epoch)
        assert sorted(steps.order.tolist()) == list(range(40))
        views = steps.examples.views
        assert (0 if views is None else views.shape[1]) == {"augmentation": 1, "logit_averaging": 4}.get(group, 0)
        return [steps.order, torch.randn(5)] + ([] if views is None else [views])

    same(draws(1), draws(1))
    for other in (draws(2), draws(1, seed=1)):
        assert not any(map(torch.equal, draws(1), other))


@every_group
def test_the_milestone_is_checked_in_evaluation_mode_under_fresh_training_transforms(group, monkeypatch):
    checks = []

    def checking(limit, quantity, network, examples):
        checks.append(
            (examples.views, means_up_to(np.inf, "loss", network, examples)["loss"])
        )  # to the end, to compare the whole
        return {"loss": checks[-1][1]}

    monkeypatch.setattr(stopping, "means_up_to", checking)
    trainer = trained(small(group), 2, digits()[0])
    (earlier_views, _), (views, loss) = checks
    if group in ("augmentation", "logit_averaging"):
        assert views.shape == trainer.steps.examples.views.shape
        assert not torch.equal(views, trainer.steps.examples.views) and not torch.equal(views, earlier_views)
    else:
        assert views is None
    logits = obvious.Network(trainer.config, trainer.weights["final"]).logits(obvious.inputs(PIXELS, PIXELS, views, 1))
    assert loss == pytest.approx(F.cross_entropy(logits, LABELS).item(), rel=1e-5)


def test_checking_the_milestone_has_no_effect_on_training():
    config, examples = small("resnet", augment=True), digits()[0]
    steps, trainer = Steps(config, build_network(config, CPU), examples), trained(config, 3, examples)
    assert [steps.run_epoch(epoch) for epoch in (1, 2, 3)] == trainer.losses
    same(dict(steps.network.state_dict()), trainer.weights["final"])


def test_the_early_exit_decides_as_the_full_check_does_and_at_the_first_batch_that_can():
    examples, network, seen = digits(1000)[0], build_network(small("mlp"), CPU), []
    losses = F.cross_entropy(network(examples.inputs.movedim(-1, 1)), examples.targets, reduction="none").double()
    full = losses.mean().item()
    score(network, examples)  # which sizes the batches, by a pass of its own
    network.register_forward_hook(lambda _, inputs, logits: seen.append(len(logits)))
    for share in (0, 0.01, 0.3, 0.6, 1 - 1e-5, 1 + 1e-5, 2):
        seen.clear()
        loss = means_up_to(share * full, "loss", network, examples)["loss"]
        if share > 1:
            assert loss == pytest.approx(full) and sum(seen) == 1000
        else:
            assert share * full < loss < full * (1 + 1e-6)
            assert losses[: sum(seen[:-1])].sum() <= share * full * 1000
            assert sum(seen) < 1000 * share + 200
    exact = means_up_to(np.inf, "loss", network, examples)["loss"]
    assert means_up_to(exact, "loss", network, examples)["loss"] == exact


def test_a_run_converges_at_the_first_epoch_whose_whole_training_loss_is_within_the_milestone():
    config, pixels = small("mlp", lr=0.2, milestone=0.5), digit_images(300).train_images
    examples, inputs = digits(300)[0], obvious.inputs(pixels, pixels)
    trainer, losses = Trainer(config, examples), []
    while trainer.state == "running":
        trainer.train_epoch()
        logits = obvious.Network(config, trainer.weights["final"]).logits(inputs)
        losses.append(F.cross_entropy(logits, examples.targets).item())
    assert trainer.state == "converged" and losses[-1] <= 0.5 < min(losses[:-1])
    for epochs, state in [(len(losses), "converged"), (len(losses) - 1, "max_epochs")]:
        assert trained(small("mlp", lr=0.2, milestone=0.5, max_epochs=epochs), epochs, examples).state == state


def test_a_loss_that_is_not_finite_is_divergence():
    trainer = trained(small(lr=1e12), 1, digits()[0])
    assert trainer.state == "diverged" and not np.isfinite(trainer.losses[0])


def test_divergence_in_the_last_update_is_seen_by_the_milestone_check():
    trainer = trained(small("mlp", lr=1e30, batch_size=40, max_epochs=1), 1, digits()[0])
    assert trainer.state == "diverged" and np.isfinite(trainer.losses[0])


def test_logits_that_are_not_finite_count_as_errors():
    assert score(lambda images: torch.full((len(images), 10), torch.nan), digits()[0]).errors.tolist() == [1] * 40


def test_weights_are_kept_from_the_start_the_first_epoch_and_the_end():
    config, examples = small("resnet"), digits()[0]
    weights = trained(config, 3, examples).weights
    same(weights["initial"], dict(build_network(config, CPU).state_dict()))
    same(weights["epoch1"], dict(trained(config, 1, examples).network.state_dict()))
    assert not torch.equal(weights["epoch1"]["head.linear.weight"], weights["final"]["head.linear.weight"])


every_stop = pytest.mark.parametrize("stop", [1, 2])  # within SGLD's burn-in, and after it
every_state = pytest.mark.parametrize("config", [*map(small, GROUPS), small(momentum=0.9)], ids=[*GROUPS, "momentum"])


@every_stop
@every_state
def test_a_resumed_run_ends_bit_for_bit_like_an_unbroken_one(config, stop):
    assert_resumes_exactly(config, stop, CPU)


@pytest.mark.slow
@every_stop
@every_state
def test_a_resumed_run_ends_bit_for_bit_on_a_gpu_too(config, stop, cuda):
    assert_resumes_exactly(config, stop, cuda)


def assert_resumes_exactly(config, stop, device):
    examples = digits(device=device)[0]
    unbroken = trained(config, stop, examples)
    checkpoint = unbroken.checkpoint()
    for _ in range(stop, 3):
        unbroken.train_epoch()
    file = BytesIO()
    torch.save(checkpoint, file)  # only now: a checkpoint is written while training goes on
    resumed = Trainer(config, examples)
    resumed.resume(torch.load(BytesIO(file.getvalue()), weights_only=True))
    for _ in range(stop, 3):
        resumed.train_epoch()
    assert resumed.losses == unbroken.losses and len(resumed.seconds) == 3
    same(resumed.weights, unbroken.weights)
    same(resumed.steps.optimizer.state, unbroken.steps.optimizer.state)


def test_a_run_that_had_ended_resumes_as_ended():
    config, examples = small("mlp", max_epochs=1), digits()[0]
    resumed = Trainer(config, examples)
    resumed.resume(trained(config, 1, examples).checkpoint())
    assert resumed.state == "max_epochs"

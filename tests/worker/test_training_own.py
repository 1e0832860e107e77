"""A user's optimiser and network train exactly as they do in a plain PyTorch loop."""

from dataclasses import replace
from io import BytesIO

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.seeds import derived_seed, generator
from gensweep.worker.training.schedule import share_of_lr
from gensweep.worker.training.trainer import Trainer, TrainingFailed
from tests.worker import own_optimizers as mine
from tests.worker.own_optimizers import noisy_network, own
from tests.worker.samples import CPU, digits, same, small, trained


def stored(checkpoint):
    torch.save(checkpoint, buffer := BytesIO())
    return torch.load(BytesIO(buffer.getvalue()), weights_only=True)


def closure_only(optimizer, closure):
    optimizer.step(closure)


def backward_then_closure(optimizer, closure):
    closure()
    optimizer.step(closure)


def backward_then_keyword(optimizer, closure):
    closure()
    optimizer.step(closure=closure)


def backward_only(optimizer, closure):
    closure()
    optimizer.step()


LOOPS = {  # each optimiser, and the loop that its author had in mind
    mine.rmsprop: backward_only,
    mine.lbfgs: closure_only,
    mine.lbfgs_with_line_search: closure_only,
    mine.SharpnessAware: backward_then_closure,
    mine.SharpnessAwareAtRadiusZero: backward_then_closure,
    mine.Uphill: backward_then_closure,
    mine.Required: backward_then_closure,
    mine.SecondArgument: backward_then_keyword,
    mine.FromArgs: backward_then_closure,
    mine.FromKwargs: backward_then_keyword,
    mine.BareDecorator: backward_then_closure,
    mine.PositionalDecorator: backward_then_closure,
    mine.LateUphill: backward_then_keyword,
    mine.NoArgument: backward_only,
    mine.DecoratedNoArgument: backward_only,
    mine.OtherArgument: backward_only,
    mine.Langevin: backward_only,
    mine.Clipping: backward_only,
    mine.LookingAhead: closure_only,
    mine.ClearingFirst: closure_only,
    mine.Flat: backward_only,
}
BASE = small(schedule="cosine", max_epochs=4, milestone=0)


def plain_loop(config, network, optimizer, loop, examples, epochs=2):
    """The weights at the end, and the losses of each step's evaluations."""
    rate, steps = optimizer.param_groups[0]["lr"], []

    def closure():
        optimizer.zero_grad()
        with torch.enable_grad():
            with torch.autocast(examples.device.type, torch.bfloat16, enabled=config.precision == "bf16"):
                logits = network(examples.inputs[batch].movedim(-1, 1))
            loss = F.cross_entropy(logits.float(), examples.targets[batch])
            loss.backward()
        steps[-1].append(loss.item())
        return loss.detach()

    for epoch in range(1, epochs + 1):
        order = torch.randperm(len(examples), generator=generator(config.seed, "epoch", epoch))
        torch.manual_seed(derived_seed(config.seed, "noise", epoch))
        optimizer.param_groups[0]["lr"] = rate * share_of_lr(config, epoch)
        for batch in order.to(examples.device).split(config.batch_size):  # noqa: B007
            steps.append([])
            loop(optimizer, closure)
    return {name: tensor.cpu() for name, tensor in network.state_dict().items()}, steps


def assert_as_in_a_plain_loop(optimizer, config, device=CPU):
    config, examples = own(config, model=noisy_network, optimizer=optimizer), digits(device=device)[0]
    trainer = trained(config, 2, examples)
    network = build_network(config, device)
    weights, steps = plain_loop(config, network, optimizer(network.parameters(), config.lr), LOOPS[optimizer], examples)
    same(trainer.weights["final"], weights)
    if optimizer is not mine.LookingAhead:  # whose loop never sees the loss from before the step
        assert trainer.losses == pytest.approx([sum(step[0] for step in steps[at : at + 3]) / 3 for at in (0, 3)])


@pytest.mark.parametrize("optimizer", LOOPS)
def test_an_optimiser_trains_as_in_a_plain_loop(optimizer):
    assert_as_in_a_plain_loop(optimizer, BASE)


@pytest.mark.parametrize("optimizer", [mine.rmsprop, mine.SharpnessAware, mine.LookingAhead])
def test_also_in_bf16(optimizer):
    assert_as_in_a_plain_loop(optimizer, replace(BASE, precision="bf16"))


@pytest.mark.parametrize("optimizer", [mine.rmsprop, mine.SharpnessAware, mine.LookingAhead, mine.FromArgs])
def test_also_on_a_gpu(optimizer, cuda):
    assert_as_in_a_plain_loop(optimizer, BASE, cuda)


def test_the_recorded_loss_is_from_before_the_optimiser_moved_the_weights():
    config, examples = own(small("mlp", batch_size=40), optimizer=mine.LookingAhead), digits()[0]
    initial = F.cross_entropy(build_network(config, CPU)(examples.inputs.movedim(-1, 1)), examples.targets)
    assert trained(config, 1, examples).losses[0] == pytest.approx(initial.item(), rel=1e-6)


@pytest.mark.parametrize(("optimizer", "passes"), [(mine.rmsprop, 1), (mine.Clipping, 1), (mine.SharpnessAware, 2)])
def test_no_batch_is_evaluated_more_often_than_the_optimiser_needs(optimizer, passes):
    trainer, modes = Trainer(own(optimizer=optimizer), digits()[0]), []
    trainer.network.register_forward_pre_hook(lambda network, _: modes.append(network.training))
    trainer.train_epoch()
    assert sum(modes) == 3 * passes


@pytest.mark.parametrize("optimizer", [mine.lbfgs, mine.lbfgs_with_line_search, mine.SharpnessAware, mine.LateUphill])
@pytest.mark.parametrize("network", [{"model": noisy_network}, {}], ids=["own network", "built-in network"])
def test_a_run_resumes_bit_for_bit_from_a_stored_checkpoint(optimizer, network):
    config, examples = own(BASE, optimizer=optimizer, **network), digits()[0]
    resumed, unbroken = Trainer(config, examples), trained(config, 2, examples)
    resumed.resume(stored(trained(config, 1, examples).checkpoint()))
    resumed.train_epoch()
    same(resumed.weights, unbroken.weights)
    assert resumed.losses == unbroken.losses


def test_a_numpy_number_in_the_state_is_stored_as_a_plain_one():
    saved = stored(trained(own(optimizer=mine.Langevin), 1, digits()[0]).checkpoint())
    assert saved["optimizer"]["state"][0]["scale"] == 1e-3


def test_a_checkpoint_with_only_a_state_dict_in_the_networks_layout_resumes():
    config, examples = own(BASE, optimizer=lambda w, lr: torch.optim.Adam(w, lr, fused=True)), digits()[0]
    first, resumed = trained(config, 1, examples), Trainer(config, examples)
    saved = stored(first.checkpoint() | {"optimizer": first.steps.optimizer.inner.state_dict()})
    for state in saved["optimizer"]["state"].values():
        state |= {key: x.contiguous(memory_format=torch.channels_last) for key, x in state.items() if x.ndim == 4}
    resumed.resume(saved)
    resumed.train_epoch(), first.train_epoch()
    same(resumed.weights["final"], first.weights["final"])


def test_what_an_optimiser_draws_when_it_is_built_follows_the_runs_seed():
    config, rates = own(optimizer=lambda weights, lr: torch.optim.SGD(weights, torch.rand(()).item())), []
    for global_seed, seed in ((1, 0), (2, 0), (1, 1)):
        torch.manual_seed(global_seed)
        rates += Trainer(replace(config, seed=seed), digits()[0]).steps.optimizer.rates
    assert rates[0] == rates[1] != rates[2]


@pytest.mark.parametrize("model", NETWORKS)
@pytest.mark.parametrize("optimizer", [mine.Flat, mine.lbfgs])
def test_an_optimiser_gets_a_built_in_networks_weights_and_gradients_contiguous(model, optimizer):
    config, examples = own(replace(BASE, model=model, lr=0.01), optimizer=optimizer), digits()[0]
    network = build_network(config, CPU)
    for weight in network.parameters():
        weight.data = weight.data.contiguous()
    weights, _ = plain_loop(config, network, optimizer(network.parameters(), 0.01), LOOPS[optimizer], examples, 1)
    trainer = trained(config, 1, examples)
    torch.testing.assert_close(trainer.weights["final"], weights)


@pytest.mark.parametrize("model", NETWORKS)
def test_contiguous_weights_leave_the_numbers_of_torchs_optimiser_as_they_are(model):
    config, examples = own(replace(BASE, model=model), optimizer=mine.rmsprop), digits()[0]
    network = build_network(config, CPU)
    assert not all(weight.is_contiguous() for weight in network.parameters())
    weights, _ = plain_loop(config, network, mine.rmsprop(network.parameters(), config.lr), backward_only, examples)
    same(trained(config, 2, examples).weights["final"], weights)


class Demanding(nn.Module):
    """It changes its input, views it, checkpoints a layer, and clips a gradient once it has been accumulated."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(64, 16), nn.Linear(16, 10)
        self.first.weight.register_post_accumulate_grad_hook(self.clip)

    @staticmethod
    def clip(weight):
        weight.grad.clamp_(-0.01, 0.01)

    def forward(self, x, scale=1):
        hidden = self.first(x.mul_(0.5).view(len(x), -1)).relu()
        return scale * (checkpoint(self.last, hidden, use_reentrant=True) if self.training else self.last(hidden))


def test_a_network_trains_under_a_built_in_optimiser_as_in_a_plain_loop(cuda):
    config, examples = own(small(milestone=0), model=Demanding), digits(device=cuda)[0]
    network = build_network(config, cuda)
    weights, _ = plain_loop(config, network, torch.optim.SGD(network.parameters(), config.lr), backward_only, examples)
    torch.testing.assert_close(trained(config, 2, examples).weights["final"], weights)
    same(examples.inputs, digits(device=cuda)[0].inputs)


def test_a_network_can_be_called_with_further_arguments_or_by_keyword():
    network, images = build_network(own(model=Demanding), CPU).eval(), torch.randn(2, 1, 8, 8)
    same(network(images, 2), 2 * network(images))
    same(network(x=images.clone()), network(images))


class Centred(nn.Linear):
    """It sets its offset from the first batch that it sees."""

    def __init__(self):
        super().__init__(64, 10)
        self.register_buffer("offset", torch.tensor(0.0))

    def forward(self, x):
        if not self.offset:
            self.offset += x.mean()
        return super().forward(x.flatten(1) - self.offset)


def test_a_layer_that_fits_itself_to_its_first_batch_gets_a_real_one():
    examples = digits()[0]
    first = torch.randperm(40, generator=generator(0, "epoch", 1))[:16]
    offset = trained(own(model=Centred), 1, examples).weights["final"]["offset"]
    torch.testing.assert_close(offset, examples.inputs[first].mean())


def test_an_error_in_the_midst_of_training_names_the_users_line():
    class Tiring(mine.LateUphill):
        def descend(self, closure):
            assert self.count < 5, "worn out"

    with pytest.raises(TrainingFailed, match=r"epoch 2 raised AssertionError: worn out, at .*test_training_own.py"):
        trained(own(optimizer=Tiring), 2, digits()[0])

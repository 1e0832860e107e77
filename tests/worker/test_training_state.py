"""State outside a network's state_dict: refused if evaluation depends on it, and otherwise kept across a resume."""

from dataclasses import replace

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations

from gensweep.errors import InputError
from gensweep.worker.training.check import check_runs
from gensweep.worker.training.trainer import Trainer, TrainingFailed
from tests.worker.own_networks import ON_THE_BATCH, ORDINARY, RANDOM, Net, linear, net
from tests.worker.own_optimizers import own
from tests.worker.samples import digits, same, small, trained
from tests.worker.test_training_own import stored

BASE = small(train_size=40, max_epochs=2, milestone=0)


def with_buffer(between, value):
    def make():
        network = Net(between)
        network.register_buffer("kept", value.clone() if value.is_contiguous() else value, persistent=False)
        return network

    return make


def centred(net, h):
    if net.training:
        net.kept.lerp_(h.detach().mean(0), 0.1)
    return h - net.kept


def annealed(net, h):
    net.beta *= 1.05 if net.training else 1
    return (net.beta * h).tanh()


def in_a_list(net, h):
    net.betas[0] *= 1.05 if net.training else 1
    return net.betas[0] * h


class Merging(Net):
    merged = False

    def train(self, mode=True):
        if self.merged == mode:
            self.last.weight.data += -0.1 if mode else 0.1
            self.merged = not mode
        return super().train(mode)


def ramped(net, h):
    net.count += net.training
    return F.dropout(h, min(0.5, net.count / 20), net.training)


def ramped_by_buffer(net, h):
    return h / net.kept.add_(0.1) if net.training else h


def set_up_once(net, h):
    if net.training and not net.is_ready:
        net.is_ready, net.offset = True, h.detach().mean(0)
    return h - net.offset if net.training else h


def resized(net, h):
    if net.training:
        net.kept = torch.cat([net.kept, h.new_ones(1)])
    return h / len(net.kept) if net.training else h


def wrapped(wrap):
    return net(lambda net, h: net.layer(h), layer=lambda: wrap(linear()()))


def from_torchvision():
    block = torchvision.models.resnet.BasicBlock(4, 4)
    depth = torchvision.ops.StochasticDepth(0.2, "row")
    return nn.Sequential(nn.Conv2d(1, 4, 3), block, depth, nn.Flatten(), nn.Linear(144, 10))


LOST = {
    "kept": with_buffer(centred, torch.zeros(16)),
    "beta": net(annealed, beta=lambda: 1.0),
    "perhaps in a list": net(in_a_list, betas=lambda: [1.0]),
}
FOR_TRAINING = {
    "count": net(ramped, count=int),
    "buffer": with_buffer(ramped_by_buffer, torch.ones(())),
    "flag and tensor": net(set_up_once, is_ready=bool),
    "growing buffer": with_buffer(resized, torch.ones(1)),
}
CONSTANT = {
    "infinite": with_buffer(lambda net, h: h + net.kept.exp(), torch.full((16,), -torch.inf)),
    "flags": with_buffer(lambda net, h: h * net.kept, torch.arange(16) > 2),
    "expanded": with_buffer(lambda net, h: h * net.kept, torch.ones(1).expand(16)),
}
HARMLESS = {
    **{f"ordinary: {name}": make for name, make in ORDINARY.items() if name != "huge"},
    **{f"random: {name}": make for name, make in RANDOM.items()},
    **CONSTANT,
    **FOR_TRAINING,
    "on the batch": ON_THE_BATCH["beside a masked class"],
    "weight_norm": wrapped(parametrizations.weight_norm),
    "spectral_norm": wrapped(parametrizations.spectral_norm),
    "older weight_norm": wrapped(nn.utils.weight_norm),
    "older spectral_norm": wrapped(nn.utils.spectral_norm),
    "torchvision": from_torchvision,
}


@pytest.mark.parametrize("name", LOST)
def test_state_that_evaluation_needs_is_named_before_training_and_after_it(name):
    config, sentence = own(BASE, model=LOST[name]), rf"\({name}.*persistent buffer"
    with pytest.raises(InputError, match=sentence):
        check_runs([config], device="cpu")
    with pytest.raises(TrainingFailed, match=sentence):
        trained(config, 2, digits()[0])


def test_weights_that_would_be_merged_twice_are_refused():
    with pytest.raises(InputError, match="persistent buffer"):
        check_runs([own(BASE, model=lambda: Merging())], device="cpu")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize("name", HARMLESS)
def test_other_networks_pass_and_keep_their_numbers(name):
    config = own(replace(BASE, lr=0.001), model=HARMLESS[name])
    check_runs([config], device="cpu")
    compared, longer = trained(config, 2, digits()[0]), trained(replace(config, max_epochs=3), 2, digits()[0])
    assert compared.state != "running"
    torch.testing.assert_close(compared.weights, longer.weights, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", FOR_TRAINING)
def test_state_for_training_survives_a_resume(name, cuda):
    config, examples = own(BASE, model=FOR_TRAINING[name]), digits(device=cuda)[0]
    resumed = Trainer(config, examples)
    resumed.resume(stored(trained(config, 1, examples).checkpoint()))
    resumed.train_epoch()
    same(resumed.weights, trained(config, 2, examples).weights)


def test_a_checkpoint_without_that_state_still_loads():
    config = own(BASE, model=FOR_TRAINING["count"])
    older, resumed = trained(config, 1, digits()[0]).checkpoint(), Trainer(config, digits()[0])
    resumed.resume({key: older[key] for key in ("state", "losses", "seconds", "weights", "optimizer")})
    resumed.train_epoch()
    assert resumed.state == "max_epochs"


def test_the_trial_of_a_graph_leaves_that_state_as_it_was(cuda):
    examples = digits(device=cuda)[0]
    count, buffer = (Trainer(own(BASE, model=FOR_TRAINING[name]), examples) for name in ("count", "buffer"))
    assert count.network.count == 0
    assert buffer.network.kept.item() == 1 and buffer.why_eager is None


@pytest.mark.parametrize("name", CONSTANT)
def test_a_constant_buffer_does_not_cost_the_graph(name, cuda):
    assert Trainer(own(BASE, model=CONSTANT[name]), digits(device=cuda)[0]).why_eager is None

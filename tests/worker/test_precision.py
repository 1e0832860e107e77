"""bf16 is for training steps, and for nothing else."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from gensweep.worker.config import THESIS_MEASURES, RunConfig
from gensweep.worker.networks import build_network
from gensweep.worker.sweep_run import sweep_run
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.trainer import Trainer
from tests.worker.samples import CPU, digits, every_group, finished, same, small, trained, value

aten = torch.ops.aten


class ProductTypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket in (aten.mm, aten.addmm_, aten.convolution, aten.convolution_backward):
            self.found.add(args[0].dtype)
        return function(*args, **kwargs or {})


def test_each_precision_but_float32_gives_a_run_of_its_own():
    float32, tf32, bf16 = (RunConfig(precision=name).run_id for name in ("float32", "tf32", "bf16"))
    assert (float32, tf32, bf16) == ("a59bf3e19f9ae9a2", "a9f9cdede42c9068", "b76cfaea7901d5a9")
    assert RunConfig.from_settings({"model": "skipinit"}).run_id == float32  # as an older store has it


@every_group
def test_bf16_multiplies_in_bf16_and_keeps_weights_and_the_milestone_in_float32(group):
    trainer = Trainer(small(group, precision="bf16"), digits()[0])
    with ProductTypes() as steps:
        trainer.steps.run_epoch(1)
    trainer.steps.run_epoch = lambda epoch: 1.0
    with ProductTypes() as check:
        trainer.train_epoch()
    assert (steps.found, check.found) == ({torch.bfloat16}, {torch.float32})
    assert {weight.dtype for weight in trainer.network.parameters()} == {torch.float32}


@pytest.mark.parametrize("group", ["control", "resnet", "mlp"])
def test_bf16_trains_as_torchs_recipe_for_mixed_precision_does(group):
    config, examples = small(group, precision="bf16"), digits()[0]
    steps, network = Steps(config, build_network(config, CPU), examples), build_network(config, CPU)
    sgd, losses = torch.optim.SGD(network.parameters(), config.lr), []
    ours = steps.run_epoch(1)
    for index in steps.order.split(config.batch_size):
        with torch.autocast("cpu", torch.bfloat16):
            loss = F.cross_entropy(network(examples.batch(index)[0][:, 0]), examples.targets[index])
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        losses.append(loss.item())
    assert ours == pytest.approx(sum(losses) / 3, rel=1e-6)
    torch.testing.assert_close(steps.network.state_dict(), network.state_dict(), rtol=0, atol=1e-6)


@pytest.mark.slow
@every_group
def test_bf16_follows_the_loss_curve_of_float32(group):
    configs = (small(group, width=8, lr=0.003, precision=name) for name in ("float32", "bf16"))
    exact, rough = (trained(config, 4, digits(200)[0]).losses for config in configs)
    assert rough == pytest.approx(exact, rel=0.02) and rough != exact


def test_the_measures_of_a_bf16_run_are_those_of_its_weights_in_float32():
    trainer = trained(small("resnet", precision="bf16", lr=0.2), 12, digits()[0])
    run = finished(trainer, *digits())
    plain = sweep_run(replace(trainer.config, precision="float32"), run.losses, trainer.weights.__getitem__, *digits())
    for name in THESIS_MEASURES:
        assert value(name, run, noise_draws=4) == value(name, plain, noise_draws=4)
    same(run.test_scores, plain.test_scores)

import csv
import math
from pathlib import Path

import pytest
import torch
from scipy import stats

from gensweep.worker.config import RunConfig
from gensweep.worker.networks import build_network, count_parameters
from tests.worker import obvious
from tests.worker.samples import CPU, same

MODELS = ("skipinit", "mlp", "resnet")
every_model = pytest.mark.parametrize("model", MODELS)


def published_counts():
    """Table 3.1 of "An Empirical Investigation of Training Speed and Generalisation" (MSc thesis, Oxford, 2021)."""
    with (Path(__file__).parent / "reference" / "thesis_parameter_counts.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {(model, int(row["width"]), int(row["depth"])): int(row[model]) for row in rows for model in MODELS}


def test_all_27_parameter_counts_are_the_published_ones():
    published = published_counts()
    assert len(published) == 27
    for (model, width, depth), count in published.items():
        config = RunConfig(model=model, width=width, depth=depth)
        assert count_parameters(config) == count
        assert sum(weight.numel() for weight in build_network(config, CPU).parameters()) == count


@every_model
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("training", [False, True])
def test_the_network_computes_its_definition(model, depth, training):
    torch.manual_seed(0)
    config = RunConfig(model=model, width=2, depth=depth)
    network = build_network(config, CPU).double().train(training)
    for name, tensor in network.state_dict().items():  # as they start, these would hide the branches and the norms
        if name.endswith(("alpha", "running_var")):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith("running_mean"):
            tensor.uniform_(-0.2, 0.2)
    images = torch.randn(3, 3, 32, 32, dtype=torch.float64)
    expected = obvious.Network(config, network.state_dict())(images, training)
    torch.testing.assert_close(network(images), expected)
    assert expected.shape == (3, 10) and expected.std(0).min() > 0


@every_model
def test_there_is_no_bias_and_batch_norm_has_no_parameters(model):
    for name, weight in build_network(RunConfig(model=model), CPU).named_parameters():
        assert weight.ndim == 0 if name.endswith("alpha") else weight.ndim in (2, 4), name


def test_each_skipinit_block_has_one_alpha_that_starts_at_zero():
    assert [w.item() for w in build_network(RunConfig(depth=3), CPU).parameters() if w.ndim == 0] == [0] * 9


@pytest.mark.parametrize(
    ("model", "init", "he"),
    [
        ("skipinit", "auto", True),
        ("resnet", "auto", True),
        ("mlp", "auto", False),
        ("skipinit", "torch", False),
        ("mlp", "he", True),
    ],
)
def test_each_layer_starts_he_normal_or_at_torchs_default(model, init, he):
    for weight in build_network(RunConfig(model=model, init=init), CPU).parameters():
        if weight.ndim:
            scaled = weight.detach().flatten()[:5000].numpy() * math.sqrt(weight[0].numel())
            assert stats.kstest(scaled, (stats.norm(0, 2**0.5) if he else stats.uniform(-1, 2)).cdf).pvalue > 1e-4


@every_model
def test_initial_weights_follow_the_seed_and_not_the_global_generator(model):
    def weights(global_seed, **settings):
        before = torch.manual_seed(global_seed).get_state()
        network = build_network(RunConfig(model=model, width=2, **settings), CPU)
        same(torch.get_rng_state(), before)
        return torch.cat([weight.flatten() for weight in network.parameters()])

    same(weights(1), weights(2, lr=0.5))
    assert not torch.equal(weights(1), weights(1, seed=1))

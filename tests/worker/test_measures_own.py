"""What a user's measure is handed behaves as in plain PyTorch, and is its own to change."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from gensweep.worker import plugins
from gensweep.worker.config import MeasureRequest
from gensweep.worker.data.images import to_device
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.measures import compute_measure
from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.sweep_run import sweep_run
from tests.worker.samples import digits, random_images, same, small


@pytest.fixture
def measure_with(monkeypatch):
    def measure_with(function, run):
        monkeypatch.setattr(plugins, "load", lambda digest: function)
        return compute_measure(MeasureRequest("own", '{"code": "digest"}'), run)["value"]

    return measure_with


def run_of(model, channels, device):
    config, info = small(model=model), DatasetInfo((8, 8, channels), 10, 6)
    weights = build_network(config, torch.device("cpu"), info).state_dict()
    sets = to_device(random_images(6, info.shape), torch.device(device))
    return sweep_run(config, [2.0, 1.0], lambda moment: weights, *sets, info=info)


def with_views_everywhere(run):
    """Gives the loss after halving the weights."""
    network, (images, labels) = run.network(), next(run.batches())
    for layer in network.modules():
        layer.register_forward_hook(lambda _, inputs, output: [x.view(-1) for x in (*inputs, output)] and None)
    vector = parameters_to_vector(network.parameters())
    images.view(len(images), -1)
    loss = nn.functional.cross_entropy(network(images.requires_grad_()), labels)
    parameters_to_vector(torch.autograd.grad(loss, [images, *network.parameters()], retain_graph=True))
    loss.backward()
    parameters_to_vector([weight.grad for weight in network.parameters()])
    twin = copy.deepcopy(network)
    twin.load_state_dict(run.network("initial").state_dict())
    parameters_to_vector(twin.state_dict().values())
    vector_to_parameters(vector.detach() / 2, twin.parameters())
    return nn.functional.cross_entropy(twin(images), labels)


def assert_plain(run, measure_with):
    network = run.network()
    for weight in network.parameters():
        weight.detach().div_(2)
    expected = nn.functional.cross_entropy(network(run.train.inputs.movedim(3, 1)), run.train.targets).item()
    with torch.no_grad():
        assert measure_with(with_views_everywhere, run) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("model", NETWORKS)
def test_weights_gradients_images_and_activations_can_be_viewed(model, channels, measure_with):
    assert_plain(run_of(model, channels, "cpu"), measure_with)


@pytest.mark.parametrize("model", NETWORKS)
def test_they_can_be_viewed_on_a_gpu(model, measure_with, cuda):
    assert_plain(run_of(model, 3, cuda), measure_with)


@pytest.mark.parametrize("model", ["mlp", "resnet"])
def test_a_measure_that_changes_all_it_gets_changes_nothing_else(model, measure_with):
    def everything(run):
        batches = [*run.batches("train", 4), *run.batches("test")]
        return [run.network().state_dict(), run.network("initial").state_dict(), batches, run.losses]

    def spoil(run):
        final, initial, batches, losses = everything(run)
        for tensor in (*final.values(), *initial.values(), *(part for batch in batches for part in batch)):
            tensor.zero_()
        losses.clear()
        run.settings.clear()
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        return 0

    run = run_of(model, 3, "cpu")
    before, settings = copy.deepcopy(everything(run)), run.settings
    measure_with(spoil, run)
    same(everything(run), before)
    assert run.settings == settings
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32


def test_a_run_has_each_of_its_seeds_also_where_that_is_the_default():
    run = sweep_run(small(seed=3, order_seed=4), [1.0], dict, *digits())
    assert [run.settings[key] for key in ("seed", "data_seed", "order_seed")] == [3, 3, 4]

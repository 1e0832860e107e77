"""Every registered measure on a CUDA device, against its value on the CPU."""

import pytest
import torch

from gensweep.worker.measures import MEASURES
from tests.worker.samples import CPU, FEW, digits, finished, fitted, measured

NETWORKS = {
    "mlp": {"model": "mlp"},
    "skipinit": {"model": "skipinit"},
    "resnet": {"model": "resnet"},
    "vgg": {"model": "vgg"},
    "views": {"model": "shallow", "views": 2},
}
FEWER = FEW | {"adaptive_steps": 2, "flat_radius_directions": 2}


@pytest.fixture(scope="module", params=NETWORKS)
def on_cpu(request):
    """A trainer and its measures, made before the pretend GPU is there to slow them down."""
    trainer = fitted(**NETWORKS[request.param])
    run = finished(trainer, *digits(device=CPU))
    return trainer, {name: measured(name, run, **FEWER) for name in MEASURES}


@pytest.fixture
def same_noise(monkeypatch):
    """The device draws its noise, which is then replaced by the CPU's for that seed, so that values can be equal."""
    randn = torch.randn

    def draw(*size, generator, **options):
        noise = randn(*size, generator=generator, **options)
        if noise.is_cuda:
            noise.copy_(randn(noise.shape, generator=torch.Generator().manual_seed(generator.initial_seed())))
        return noise

    monkeypatch.setattr(torch, "randn", draw)


@pytest.mark.slow
@pytest.mark.parametrize("name", MEASURES)
def test_a_measure_on_a_gpu_is_the_cpus(name, on_cpu, cuda, is_real_gpu, same_noise):
    trainer, rows = on_cpu
    row, expected = measured(name, finished(trainer, *digits(device=cuda)), **FEWER), rows[name]
    assert row["reason"] == expected["reason"]
    if not row["reason"]:
        # Rounding can turn the sign of a product near zero, and one pair of 780 moves the mean by 0.0026.
        turned = 0.01 if is_real_gpu and name.startswith("sign_") else 0
        assert row["value"] == pytest.approx(expected["value"], rel=1e-2 if is_real_gpu else 1e-4, abs=turned)


def test_every_measure_has_a_value_to_compare():
    run = finished(fitted("mlp"), *digits())
    assert [name for name in MEASURES if measured(name, run, **FEWER)["reason"]] == []

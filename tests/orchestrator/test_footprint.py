"""What --dry-run says of memory."""

import pytest
import torch

from gensweep.orchestrator.costs.memory import run_bytes
from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.worker.config import RunConfig
from gensweep.worker.data.images import to_device
from gensweep.worker.memory import example_bytes
from gensweep.worker.networks import build_network
from gensweep.worker.training.steps import Steps
from tests.worker.own_data import TOKENS, bigram, next_tokens, run_on
from tests.worker.samples import CPU, random_images
from tests.worker.test_memory import peak_bytes


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [{}, {"model": "resnet", "views": 2}, {"model": "mlp", "width": 512, "optimizer": "adam"}],
    ids=str,
)
def test_the_estimate_is_near_what_torchs_allocator_gives_a_step(changes):
    config, examples = RunConfig(**changes), to_device(random_images(32, (32, 32, 3)), CPU)[0]
    taken = peak_bytes(lambda: Steps(config, build_network(config, torch.device("cpu")), examples).step())
    assert run_bytes(config, None) - 4 * 50_000 * 3072 == pytest.approx(taken, rel=0.2)


@pytest.mark.slow
def test_bf16_about_halves_what_a_step_keeps():
    """Apart from the allocator's count, in which a CPU without bf16 kernels shows their scratch space."""
    network, images = build_network(RunConfig(), CPU), torch.ones(256, 32, 32, 3).movedim(-1, 1)
    with torch.autocast("cpu", torch.bfloat16):
        kept = 256 * example_bytes(network, images, backward=True)
    estimate = run_bytes(RunConfig(precision="bf16", batch_size=256), None) - 4 * 50_000 * 3072
    assert estimate == pytest.approx(kept, rel=0.2)


def test_a_dry_run_warns_only_of_networks_that_cannot_fit(lab):
    words = ["launch", "--dry-run", "--only", "group=resnet", "--only", "lr=0.01", "--set", "width=[8,16384]"]
    assert "Warning: 3 runs cannot fit in the" in lab.run(*words)
    fitting = lab.run(*words, "--only", "width=8")
    assert "Memory: about 7" in fitting and "(resnet, width 8, depth 4" in fitting and "Warning" not in fitting


def test_examples_count_at_their_own_size_unless_they_would_be_streamed():
    config = run_on(next_tokens, bigram)  # 50 examples of 4 tokens and 4 targets, in int64
    assert run_bytes(config, None) - run_bytes(config, None, gpu_bytes=1) == 50 * 8 * 8


def test_the_work_of_a_network_on_tokens_is_counted_on_real_ones():
    assert epoch_work(run_on(next_tokens, bigram)) == 36 * 4 * 6 * TOKENS

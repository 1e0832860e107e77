"""Planted device mistakes. These run on a real GPU too, which so checks that the pretend one has CUDA's rules."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from tests.worker.samples import same

MISTAKES = {
    "a CPU tensor mixed in": lambda x: x + torch.ones(3),
    "a CPU tensor in a list": lambda x: torch.cat([x, torch.ones(3)]),
    "a network left on the CPU": lambda x: nn.Linear(3, 1)(x),
    "a sum kept on the CPU": lambda x: torch.zeros(()).add_(x.sum()),
    "a result sent to the CPU": lambda x: torch.neg(x, out=torch.empty(3)),
    "a device index into a CPU tensor": lambda x: torch.ones(3)[x.long()],
    "a CPU index to index_select": lambda x: x.index_select(0, torch.arange(2)),
    "a CPU tensor in vmap": lambda x: torch.vmap(lambda row: row * torch.ones(3))(x[None]),
    "a CPU generator for a device draw": lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
    "a CPU generator in place": lambda x: x.normal_(generator=torch.Generator()),
    "a device generator for a CPU draw": lambda x: torch.randperm(3, generator=torch.Generator(x.device)),
}
ALLOWED = {
    "a CPU number": lambda x: x * torch.tensor(2.0),
    "a CPU index": lambda x: x[torch.tensor([2, 0])],
    "a list as index": lambda x: x[[2, 0]],
    "a mask": lambda x: x[x > 0],
    "a copy": lambda x: x.copy_(torch.ones(3)),
    "a number assigned": lambda x: (x.__setitem__(0, 7), x)[1],
    "a list sent": lambda x: x + torch.tensor([1, 2, 3], device=x.device) + x.new_tensor([4, 5, 6]),
    "a change of shape in place": lambda x: x.unsqueeze_(0).t_(),
    "a result of another shape": lambda x: torch.neg(x, out=x.new_empty(0)),
    "a write through a view": lambda x: (x[1:].mul_(2), x)[1],
    "new data": lambda x: (setattr(x, "data", x[:2] + 1), x)[1],
    "a deep copy": lambda x: (copy.deepcopy(x).zero_(), x)[1],
    "a device named in vmap": lambda x: torch.vmap(lambda row: row + torch.ones(3, device=row.device))(x[None]),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_that_a_cpu_hides_is_refused(case, mode, cuda):
    with mode():
        MISTAKES[case](torch.arange(3.0))
        with pytest.raises(RuntimeError, match=r"(?i)device"):
            MISTAKES[case](torch.arange(3.0, device=cuda))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("case", ALLOWED)
def test_what_cuda_allows_gives_the_cpus_result(case, mode, cuda):
    with mode():
        result, expected = ALLOWED[case](torch.arange(3.0, device=cuda)), ALLOWED[case](torch.arange(3.0))
        assert result.is_cuda and result.device.type == "cuda" and result.shape == expected.shape
        same(result.cpu(), expected)


@pytest.mark.parametrize("convert", [lambda x: x.numpy(), np.asarray], ids=["numpy", "asarray"])
def test_a_device_tensor_is_no_numpy_array(convert, cuda):
    x = torch.arange(3, device=cuda)
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        convert(x)
    assert convert(x.cpu()).tolist() == x.tolist() == [0, 1, 2]


def test_the_device_has_random_numbers_of_its_own(cuda):
    host_state = torch.manual_seed(1).get_state()
    first, second = torch.rand(5, device=cuda), torch.rand(5, device=cuda)
    same(torch.get_rng_state(), host_state)
    assert not torch.equal(first, second) and not torch.equal(first.cpu(), torch.rand(5))
    same(torch.rand(5, device=cuda, generator=torch.Generator(cuda).manual_seed(1)), first)
    torch.manual_seed(1)
    same(torch.rand(5, device=cuda), first)


def test_a_network_moves_with_its_weights_tied_and_learns_as_on_the_cpu(cuda):
    on_cpu = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    on_cpu[1].weight = on_cpu[0].weight
    on_gpu = copy.deepcopy(on_cpu).to(cuda)
    for network, device in ((on_cpu, "cpu"), (on_gpu, cuda)):
        network(torch.ones(3, device=device)).sum().backward()
    assert on_gpu[1].weight is on_gpu[0].weight and on_gpu[0].weight.grad.is_cuda
    torch.testing.assert_close(on_gpu[0].weight.grad.cpu(), on_cpu[0].weight.grad)


def test_autocast_lowers_products_on_the_device_but_neither_losses_nor_gradients(cuda):
    layer, labels = nn.Linear(3, 3).to(cuda), torch.arange(3, device=cuda)
    with torch.autocast("cuda", torch.bfloat16):
        logits, on_cpu = layer(torch.eye(3, device=cuda)), torch.eye(3) @ torch.eye(3)
        loss = nn.functional.cross_entropy(logits, labels)
    loss.backward()
    assert logits.dtype == torch.bfloat16
    assert loss.dtype == layer.weight.grad.dtype == on_cpu.dtype == torch.float32


def test_a_programs_own_meta_tensors_stay_meta(cuda):
    with torch.device("meta"):
        assert nn.Linear(3, 3).weight.is_meta

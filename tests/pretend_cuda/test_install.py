import pytest
import torch

from tests.pretend_cuda import pretend_cuda


def torchs_state():
    modes = torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()
    return dict(vars(torch.cuda)), dict(vars(torch.accelerator)), torch.Generator, modes


def test_it_leaves_torch_as_it_was_even_after_an_error():
    before = torchs_state()
    with pytest.raises(ZeroDivisionError), pretend_cuda():
        assert torchs_state() != before
        torch.ones(1, device="cuda").sum().item() / 0
    assert torchs_state() == before


def test_a_tensor_that_outlives_its_gpu_says_so():
    with pretend_cuda():
        x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="after its test"):
        x.sum()

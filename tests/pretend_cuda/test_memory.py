import pytest
import torch


def kilobytes(count):
    return torch.zeros(1000 * count, dtype=torch.uint8, device="cuda")


def test_a_tensor_counts_once_for_as_long_as_any_view_of_it_lives(pretend_gpu):
    memory, kept, part = pretend_gpu.memory, kilobytes(1), kilobytes(4)[:1]
    kept.add_(1).cpu()
    assert memory.live == torch.cuda.memory_allocated() == 5000
    del part
    assert (memory.live, memory.peak, torch.cuda.max_memory_allocated()) == (1000, 5000, 5000)
    torch.cuda.reset_peak_memory_stats()
    assert memory.peak == 1000


def test_what_autograd_keeps_counts_until_the_backward_pass(pretend_gpu):
    x = torch.ones(1000, device="cuda", requires_grad=True)
    loss = x.sin().sin().sum()
    assert pretend_gpu.memory.live == 2 * x.nbytes + loss.nbytes
    torch.autograd.grad(loss, x)
    assert pretend_gpu.memory.live == x.nbytes + loss.nbytes


@pytest.mark.parametrize(("total", "limit"), [(3000, None), (9000, 3000)])
def test_memory_runs_out_at_the_limit_whatever_the_device_reports(total, limit, pretend_gpu):
    memory, held = pretend_gpu.memory, kilobytes(2)
    memory.total, memory.limit = total, limit
    assert torch.cuda.get_device_properties(held.device).total_memory == total
    kilobytes(1)
    with pytest.raises(torch.OutOfMemoryError):
        kilobytes(2)
    assert (memory.live, memory.peak, memory.refusals) == (2000, 3000, 1)

"""Planted mistakes in a captured step."""

import pytest
import torch

from tests.worker.samples import same

WAITS = {
    "item": lambda x: x[0].item(),
    "if": lambda x: bool(x[0]),
    "a copy to the host": lambda x: x.cpu(),
    "tolist": lambda x: x.tolist(),
    "a copy from the host": lambda x: x.copy_(torch.ones(3)),
    "a list sent": lambda x: torch.tensor([1], device=x.device),
    "a CPU index": lambda x: x[torch.arange(2)],
    "a mask": lambda x: x[x > 0],
    "nonzero": lambda x: x.nonzero(),
    "synchronize": lambda x: torch.cuda.synchronize(),
}


def captured(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph


# Not on a real GPU, where a broken capture can leave torch unable to make another.
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("case", WAITS)
def test_the_host_cannot_wait_within_a_capture(case, mode, pretend_gpu):
    x = torch.arange(3.0, device="cuda")
    with mode(), pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
        captured(lambda: WAITS[case](x))
    WAITS[case](x)


def test_a_capture_changes_nothing_and_each_replay_does_the_step(cuda):
    x = torch.ones((), device=cuda)
    graph = captured(lambda: x.add_(2 * x))
    assert x.item() == 1
    graph.replay(), graph.replay()
    assert x.item() == 9


@pytest.mark.parametrize(("place", "followed"), [("python", False), ("cpu", False), ("cuda", True)])
def test_a_number_is_frozen_into_a_graph_unless_it_is_on_the_device(place, followed, cuda):
    x, rate = torch.zeros((), device=cuda), 1.0 if place == "python" else torch.ones((), device=place)
    graph = captured(lambda: x.add_(rate))
    rate *= 5
    graph.replay()
    assert x.item() == (5 if followed else 1)


def test_a_graph_keeps_to_the_tensor_that_it_was_captured_with(cuda):
    state = {"x": (first := torch.zeros((), device=cuda))}
    graph = captured(lambda: state["x"].add_(1))
    state["x"] = torch.zeros((), device=cuda)
    graph.replay()
    assert (first.item(), state["x"].item()) == (1, 0)


def test_replays_draw_what_eager_steps_would(cuda):
    x = torch.zeros(5, device=cuda)
    graph = captured(x.normal_)

    def draws(step):
        torch.manual_seed(3)
        return [(step(), x.clone())[1] for _ in range(2)]

    replayed = draws(graph.replay)
    same(replayed, draws(x.normal_))
    assert not torch.equal(*replayed)

"""The step as one CUDA graph, used only once it has been seen to do what eager steps do."""

import pickle
import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from worker.training.own import OwnOptimizer
from worker.training.steps import Steps

TRIAL_STEPS = 3
CAPTURE_EPOCH, TRIAL_EPOCH = 1, 2  # they differ, so that a graph that kept its epoch's order or seed is found out
Capture = Callable[[Steps], Callable[[], None]]


def capture_cuda_graph(steps: Steps) -> Callable[[], None]:
    # Libraries allocate a workspace for each stream at first use, which must not happen inside the capture.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(TRIAL_STEPS):
            steps.begin_epoch(CAPTURE_EPOCH)
            steps.step()
    torch.cuda.current_stream().wait_stream(side)
    steps.begin_epoch(CAPTURE_EPOCH)
    graph = torch.cuda.CUDAGraph()
    generator = torch.cuda.default_generators[side.device_index]
    spare = generator.clone_state()
    try:
        # The outer context puts the stream back even when a failed capture leaves the inner one half way.
        with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            steps.step()
    except RuntimeError:
        # Some versions of torch leave the generator marked as capturing, and it then refuses every eager draw.
        generator.graphsafe_set_state(spare)
        raise
    return graph.replay


def use_graph(steps: Steps, capture: Capture = capture_cuda_graph) -> str | None:
    """Make `steps` replay a captured step, or say why it goes on eagerly. Its state is left as it was."""
    if isinstance(steps.optimizer, OwnOptimizer):
        return "the optimiser is not built in"
    start = [tensor.clone() for tensor in steps.state]

    def restore() -> None:
        for tensor, saved in zip(steps.state, start, strict=True):
            tensor.copy_(saved)

    def changes_made_by(step: Callable[[], None]) -> list[Tensor]:
        restore()
        steps.begin_epoch(TRIAL_EPOCH)
        for _ in range(min(TRIAL_STEPS, len(steps.order) // steps.batch_size)):
            step()
        return [after.double() - before.double() for after, before in zip(steps.state, start, strict=True)]

    try:
        before = _host_generators()
        eager = changes_made_by(steps.step)
        if _host_generators() != before:  # a graph would repeat one draw for ever
            return "the network draws from Python's or numpy's generator"
        try:
            replay = capture(steps)
            replayed = changes_made_by(replay)
        except RuntimeError as error:
            return f"the CUDA graph could not be captured ({str(error).strip().partition(chr(10))[0]})"
        if not all(map(_agree, eager, replayed)):
            return "replayed steps did not match eager ones"
        steps.replay = replay
        return None
    finally:
        restore()


def _host_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _agree(eager: Tensor, replayed: Tensor) -> bool:
    """Changes are compared, not values: three steps move a weight by less than any tolerance on its value."""
    return bool((eager - replayed).norm() <= 1e-3 * eager.norm())

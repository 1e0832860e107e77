"""The step as one CUDA graph, used only once it has been seen to do what eager steps do."""

import pickle
import random
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gensweep.errors import InputError
from gensweep.worker.config import RunConfig
from gensweep.worker.networks.unsaved import forget_added, load_unsaved, unsaved_state
from gensweep.worker.networks.user_network import python_numbers
from gensweep.worker.precision import EPSILON
from gensweep.worker.training.kept_state import changed, kept_state
from gensweep.worker.training.schedule import share_of_lr
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.user_optimizer import UserOptimizer

TRIAL_STEPS = 3
CAPTURE_EPOCH, TRIAL_EPOCH = 1, 2  # they differ, so that a graph that kept its epoch's order or seed is found out
# Some kernels add in any order. So a replay may miss an eager step by this many times what a second eager step does,
NOISE_FACTOR = 10
LEAST_TOLERANCE, MOST_TOLERANCE = 1e-3, 0.1  # within these shares of the step. A faulty graph misses by about 1.
Capture = Callable[[Steps], Callable[[], None]]
State = list[Tensor]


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
    except (RuntimeError, InputError):
        # Some versions of torch leave the generator marked as capturing, and it then refuses every eager draw.
        generator.graphsafe_set_state(spare)
        raise
    return graph.replay


def use_graph(steps: Steps, capture: Capture = capture_cuda_graph) -> str | None:
    """Make `steps` replay a captured step, or say why it goes on eagerly. Its state is left as it was."""
    if isinstance(steps.optimizer, UserOptimizer):
        return "the optimiser is not built in"
    if steps.examples.streamed_to:
        return "its examples do not fit on the device, and are streamed"
    own = [slot for slot in ("loss", "objective") if steps.config.arguments(slot)]
    who = " or ".join(["the network", *own])
    start, unsaved = _copy_state(steps), unsaved_state(steps.network)
    try:
        steps.begin_epoch(_trial_epoch(steps.config))
        generators, on_gpu, path = _host_generators(steps), _gpu_generator(steps), [_copy_state(steps)]
        for _ in range(min(TRIAL_STEPS, len(steps.order) // steps.batch_size)):
            numbers, kept = (
                python_numbers(steps.network),
                kept_state(steps.config),
            )  # a first step may well set some, once
            steps.step()
            path.append(_copy_state(steps))
        # A graph would repeat one draw, or one count, for ever.
        if _host_generators(steps) != generators:
            return f"{who} draws on the host: from Python's or numpy's generator, or torch's on the CPU"
        if steps.config.optimizer == "sam" and _gpu_generator(steps) != on_gpu:
            return f"{who} draws random numbers, as dropout does, which SAM's second pass must draw again"
        if python_numbers(steps.network) != numbers:
            return f"{who} changes a Python number at each step"
        if names := changed(kept, kept_state(steps.config)):
            return f"{names[0]} changes at each step"
        if len({tuple(tensor.shape for tensor in state) for state in path}) > 1:
            return "the network resizes a buffer as it trains"
        try:
            replay = capture(steps)
            replayed = _distances(steps, replay, path)
            # Only now, to see that an eager step, as an epoch's last one is, has room beside the graph.
            noise = _distances(steps, steps.step, path)
        except (RuntimeError, InputError) as error:  # the second, if it arose within a loss or an objective
            cause = str(error).removesuffix("; mend it.").strip().partition("\n")[0]
            return f"the CUDA graph could not be captured ({cause})"
        rounding = max(LEAST_TOLERANCE, 2 * EPSILON[steps.config.precision])
        if not (replayed <= (rounding + NOISE_FACTOR * noise).clamp_max(MOST_TOLERANCE)).all():
            return "replayed steps did not match eager ones"
        steps.replay = replay
        return None
    finally:
        if not steps.replay:  # a graph needs what the first step has set up
            if steps.config.objective:
                forget_added(steps.network, unsaved)
            load_unsaved(steps.network, unsaved, steps.examples.device)
        _load_state(steps, start)


def _trial_epoch(config: RunConfig) -> int:
    """One in which the weights move, or any graph would pass."""
    later = range(TRIAL_EPOCH, config.max_epochs + 1)
    return next((epoch for epoch in later if share_of_lr(config, epoch)), TRIAL_EPOCH)


def _distances(steps: Steps, step: Callable[[], None], path: list[State]) -> Tensor:
    """How far `step` takes each tensor of the state from where eager steps took it, as a share of their move.

    Each step starts again from the eager `path`. Left to run on, a slight difference would flip some ReLU, and grow.
    """
    steps.begin_epoch(_trial_epoch(steps.config))
    distances = []
    for before, after in pairwise(path):
        _load_state(steps, before)
        step()
        distances.append(torch.stack(list(map(_distance, steps.state, before, after))))
    return torch.stack(distances).amax(0)


def _distance(found: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """Against the move, not the value: a step moves a weight by less than any tolerance on its value."""
    if torch.equal(found, after):  # a constant buffer may hold infinities, flags or complex numbers
        return found.new_zeros((), dtype=torch.float64)
    squares = (found.double() - after).square()
    miss = squares.sum()
    if after.is_floating_point() and after.numel():  # one value may have been rounded the other way
        miss = miss - squares.where(squares.sqrt() <= torch.finfo(after.dtype).eps * after.abs(), 0).max()
    return torch.where(miss == 0, 0, miss.sqrt() / (after.double() - before).norm())


def _copy_state(steps: Steps) -> State:
    return [tensor.clone() for tensor in steps.state]


def _load_state(steps: Steps, state: State) -> None:
    for tensor, saved in zip(steps.state, state, strict=True):
        tensor.copy_(saved)


def _gpu_generator(steps: Steps) -> list[int] | None:
    device = steps.examples.device
    return torch.cuda.get_rng_state(device).tolist() if device.type == "cuda" else None


def _host_generators(steps: Steps) -> bytes:
    of_torch = torch.get_rng_state().tolist() if steps.examples.device.type == "cuda" else None
    return pickle.dumps((random.getstate(), np.random.get_state(), of_torch))

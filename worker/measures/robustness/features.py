"""The features h: what the first layer makes of an input, after the batch norm and activation that follow it.

The layers do not tell which comes first, and an activation may be a function. So torch's calls are watched.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gensweep.errors import Undefined
from gensweep.worker.inputs import Inputs, averaged_outputs, outputs_of, tensors_of
from gensweep.worker.measures.inspection.copies import copy_for_outputs
from gensweep.worker.measures.inspection.watching import RELUS, Call, Watch, few_inputs, require_unscripted
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.frozen_norms import NormConstants

NOT_LAYERS = {torch.add, Tensor.add, Tensor.add_, torch.cat, Tensor.to, Tensor.type_as}  # though they take weights
FOLLOWERS = {*RELUS, F.batch_norm, F.gelu, F.silu, F.elu, F.softplus, F.hardswish, F.hardtanh}
FOLLOWERS |= {torch.tanh, Tensor.tanh, torch.sigmoid, Tensor.sigmoid}
POOLS: dict[Any, Callable[..., Tensor]] = {F.conv1d: F.max_pool1d, F.conv2d: F.max_pool2d, F.conv3d: F.max_pool3d}
POOL_SIDE = 4
NO_FEATURES = "the output of the network's first layer does not have one row for each example"


class _Found(Exception):
    """Ends a forward pass that has come to the features."""


class FirstLayer(NamedTuple):
    """Its methods take inputs as (examples, views, ...), and give a row an example, with its views side by side."""

    layer: Any  # torch's function
    last: Any  # the function that returns the features
    earlier_calls: int  # of `last`, in one pass

    @torch.no_grad()
    def pooled(self, network: nn.Module, inputs: Inputs) -> Tensor:
        """With a convolution's maxima over 4 × 4 pixels. The later layers are not run."""
        found = []

        def stop(features: Tensor) -> None:
            found.append(features)
            raise _Found

        with suppress(_Found), self._watch(stop):
            averaged_outputs(network, inputs)
        if found and (pool := POOLS.get(self.layer)):
            found = [pool(found[0], [min(POOL_SIDE, side) for side in found[0].shape[2:]])]
        return _rows(found, inputs)

    @torch.enable_grad()
    def with_gradient(
        self, network: nn.Module, inputs: Inputs, of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The features, one value `of` each example's outputs, and its gradient by the features.

        The network's weights must be frozen.
        """
        found, shifts = [], []

        def shift(features: Tensor) -> None:
            found.append(features.clone())
            shifts.append(features.new_zeros(()).expand_as(features).requires_grad_())
            features += shifts[0]  # in place, as the caller of a ReLU in place may ignore what it returns

        with self._watch(shift):
            values = of(averaged_outputs(network, inputs))
        features = _rows(found, inputs)
        if values.requires_grad:
            values.sum().backward()
        if shifts[0].grad is None:
            raise Undefined("no gradient reaches the output of the network's first layer")
        return features, values.detach(), _rows([shifts[0].grad], inputs)

    def _watch(self, use: Callable[[Tensor], None]) -> Watch:
        counts: Counter[Any] = Counter()

        def after(call: Call) -> None:
            counts[call.function] += 1
            if call.function == self.last and counts[call.function] == self.earlier_calls + 1:
                use(call.output)

        return Watch(after)


@shared
def first_layer(run: TrainedRun) -> FirstLayer:
    network = copy_for_outputs(run)
    require_unscripted(network)
    (layer, shape), (again, larger) = (_find(network, few_inputs(run, count)) for count in (2, 3))
    if layer != again or (*shape[:1], *larger[:1]) != (2, 3) or shape[1:] != larger[1:]:
        raise Undefined(NO_FEATURES)
    return layer


@torch.no_grad()
def _find(network: nn.Module, inputs: Inputs) -> tuple[FirstLayer, torch.Size]:
    calls: list[Call] = []  # which keeps every tensor alive, and so its id its own
    with Watch(calls.append):
        outputs_of(network, inputs)
    first = last = _first_product(calls, inputs, network)
    followers = _followers(calls, network)
    while True:
        features = calls[last].output
        users = [at for at in range(last + 1, len(calls)) if any(each is features for each in calls[at].tensors)]
        # After a call in place, the later users have its result.
        is_only_user = len(users) == 1 or (users and calls[users[0]].output is features)
        if not (is_only_user and users[0] in followers):
            break
        last = users[0]
    earlier = sum(call.function == calls[last].function for call in calls[:last])
    return FirstLayer(calls[first].function, calls[last].function, earlier), features.shape


def _followers(calls: list[Call], network: nn.Module) -> set[int]:
    """The places of the activations and batch norms among the calls. A frozen batch norm makes several calls."""
    constants, places = NormConstants(network), set()
    for at, call in enumerate(calls):
        if call.function in FOLLOWERS or any(tensor in constants for tensor in call.tensors):
            places.add(at)
        constants.follow(call.tensors, call.outputs)
    return places


def _first_product(calls: list[Call], inputs: Inputs, network: nn.Module) -> int:
    """The first call in which something made of the inputs meets something made of a matrix or kernel."""
    of_inputs = set(map(id, tensors_of(inputs)))
    of_weights = {id(weight) for weight in network.parameters() if weight.ndim > 1}
    for at, call in enumerate(calls):
        taken = set(map(id, call.tensors))
        if taken & of_inputs and taken & of_weights and call.function not in NOT_LAYERS:
            return at
        if taken & (of_inputs | of_weights):
            (of_inputs if taken & of_inputs else of_weights).update(map(id, call.outputs))
    raise Undefined("no first layer was found: a call of torch that takes the inputs and a matrix or kernel")


def _rows(found: list[Tensor], inputs: Inputs) -> Tensor:
    examples, views = tensors_of(inputs)[0].shape[:2]
    if not found or len(found[0]) not in (examples * views, max(2, examples * views)):  # one may be passed twice
        raise Undefined(NO_FEATURES)
    # With the channels last, which is how they mostly lie. The order of the features changes no distance.
    return found[0][: examples * views].movedim(min(1, found[0].ndim - 1), -1).reshape(examples, -1)

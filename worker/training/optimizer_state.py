"""The state of a user's optimiser, for a checkpoint from which a run goes on exactly.

Its `state_dict` is often not all of it. SAM's leaves out the momentum of the optimiser that it wraps, and many count
their steps in an attribute. Those are saved too, under one more key.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

MORE = "gensweep"


def save_state(optimizer: Optimizer) -> dict[str, Any]:
    """A copy, on the CPU."""
    family = with_wrapped(optimizer)
    more = {"wrapped": [member.state_dict() for member in family[1:]], "numbers": list(map(_numbers, family))}
    return tree_map(_storable, {**optimizer.state_dict(), MORE: more})


def load_state(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    saved = tree_map_only(Tensor, torch.clone, saved)  # or later steps would change the caller's checkpoint
    more = saved.pop(MORE, None)
    family = with_wrapped(optimizer)
    originals = [(member, vars(member).get("param_groups"), vars(member).get("state")) for member in family]
    optimizer.load_state_dict(saved)
    if more:  # an older checkpoint has only the state_dict
        for member, state_dict in zip(family[1:], more["wrapped"], strict=False):
            member.load_state_dict(state_dict)
        for member, numbers in zip(family, more["numbers"], strict=False):
            vars(member).update(numbers)
    # Loading makes new groups and a new state. A wrapper shares the old ones, and the schedule acts through them.
    for member, groups, state in originals:
        if groups is not None:
            for group, loaded in zip(groups, member.param_groups, strict=True):
                group.update(loaded)
            member.param_groups = groups
        if state is not None:
            state.update(member.state)
            member.state = state


def with_wrapped(optimizer: Optimizer) -> list[Optimizer]:
    family = [optimizer]
    for member in family:  # which grows
        for value in tree_leaves(vars(member)):
            if isinstance(value, Optimizer) and value not in family:
                family.append(value)
    return family


def _numbers(optimizer: Optimizer) -> dict[str, Any]:
    return {name: value for name, value in vars(optimizer).items() if type(value) in (bool, int, float, np.float64)}


def _storable(value: object) -> object:
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    return value.item() if isinstance(value, np.float64 | np.integer | np.bool_) else value

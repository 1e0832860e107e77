"""Numbers that a setting's own range allows, but that torch's float32 and int64 cannot hold."""

import re
import sys
from dataclasses import Field
from typing import Any

import numpy as np

from gensweep.errors import InputError
from gensweep.orchestrator.sweep.document import quoted
from gensweep.worker.config import RunConfig

# Below the least, float32 loses digits, and much hardware reads the number as 0.
LEAST, MOST = 1.2e-38, 3.4e38
_RANGE = f"float32, which holds sizes from {LEAST:g} to {MOST:g}"


def check_number(value: float, text: str, setting: Field[Any] | None) -> None:
    """Raises ValueError. An own setting, which has no field, only has to fit a Python float."""
    is_lost = value == 0 and bool(re.match(r"[^eE]*[1-9]", text))  # as 1e-999 is
    if setting is None:
        if is_lost or abs(value) > sys.float_info.max:
            raise ValueError(f"{quoted(text)} is too {'small' if is_lost else 'large'} for a float; check it.")
    elif isinstance(value, int):
        if is_lost or value >= 2**63:
            raise ValueError(f"{quoted(text)} is not a whole number of 64 bits; give one below 2⁶³.")
    elif abs(value) > MOST:
        raise ValueError(f"{quoted(text)} is too large for {_RANGE}; give a smaller {setting.name}.")
    elif is_lost or 0 < abs(value) < LEAST:
        raise ValueError(f"{quoted(text)} is too small for {_RANGE}; give a larger {setting.name}.")
    elif (limit := setting.metadata.get("lt")) is not None and np.float32(value) >= limit:
        raise ValueError(f"{quoted(text)} is {limit} in float32; give a smaller {setting.name}.")


def check_together(config: RunConfig) -> None:
    """A step multiplies the weights by 1 − lr·weight_decay."""
    if config.lr * config.weight_decay > MOST:
        raise InputError(
            f"lr × weight_decay = {config.lr:g} × {config.weight_decay:g} is too large for {_RANGE}; lower one of them."
        )

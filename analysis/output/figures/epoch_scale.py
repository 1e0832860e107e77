"""An axis of epochs: logarithmic, with room for epoch 0."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gensweep.analysis.output.figures.panel import Scale

_MARGIN = 0.04


@dataclass(frozen=True)
class EpochScale(Scale):
    """An epoch lies at log(1 + epoch / first), where `first` is the least that is shown after 0."""

    first: float = 1
    spacing: float = 0.2  # the least share of the axis between two ticks

    @classmethod
    def of(cls, epochs: Iterable[float], spacing: float = 0.2) -> "EpochScale":
        shown = list(epochs)
        first = min((epoch for epoch in shown if epoch > 0), default=1)
        low, high = math.log1p(min(shown) / first), math.log1p(max(shown) / first)
        margin = _MARGIN * (high - low) or 0.5
        return cls(low - margin, high + margin, True, first, spacing)

    def share(self, values: np.ndarray) -> np.ndarray:
        return (np.log1p(values / self.first) - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """The roundest epochs that fit."""
        ticks: dict[float, str] = {}
        for epoch in (0, *(digit * 10**power for digit in (1, 3, 2, 5) for power in range(9, -1, -1)), self.first):
            share = float(self.share(np.array(epoch)))
            if 0 <= share <= 1 and all(abs(share - other) >= self.spacing for other in ticks):
                ticks[share] = f"{epoch:.0f}" if epoch < 10_000 else f"{epoch / 1000:g}k"
        return sorted(ticks.items())

"""A row of a table in the making: its numbers, and why any are missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gensweep.analysis.findings.conditional import Draws
from gensweep.analysis.findings.schema import reason
from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.uncertainty import chance_and_p, ncmi_interval, percentile_interval, sharpened


class Estimates:
    def __init__(self, **values: Any) -> None:
        self.values = values
        self._remarks: dict[str, list[str]] = {}

    def remark(self, topic: str, why: object) -> None:
        if str(why) not in self._remarks.setdefault(topic, []):
            self._remarks[topic].append(str(why))

    @contextmanager
    def attempt(self, topic: str, preface: str = "") -> Iterator[None]:
        """Turn an undefined statistic into a remark."""
        try:
            yield
        except UndefinedStatistic as why:
            self.remark(topic, f"{preface}{why}")

    def estimate(self, name: str, draws: Draws | UndefinedStatistic, tests: int = 1) -> None:
        """Fill in a statistic with its chance level, p-value and interval. It is one of so many `tests`."""
        topic = "ncmi" if name in ("ncmi_min", "ncmi_mean") else name
        if isinstance(draws, UndefinedStatistic):
            self.remark(topic, draws)
            return
        self.values[name] = float(draws.shuffled[0])
        if len(draws.shuffled) > 1:
            self.values[f"{name}_chance"], p = chance_and_p(draws.shuffled)
            self.values[f"{name}_p"] = sharpened(p, draws.shuffled if topic == "ncmi" else draws.shuffled**2, tests)
        if draws.resampled is not None:
            self.interval(name, topic, draws.resampled)

    def interval(self, name: str, topic: str, resampled: np.ndarray) -> None:
        value = self.values[name]
        with self.attempt(f"{name}_interval", "none, as "):
            low, high = ncmi_interval(value, resampled) if topic == "ncmi" else percentile_interval(resampled)
            self.values |= {f"{name}_low": min(low, value), f"{name}_high": max(high, value)}

    def finished(self) -> dict[str, Any]:
        return self.values | {"reason": reason({topic: ", and ".join(whys) for topic, whys in self._remarks.items()})}

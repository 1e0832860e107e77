"""The names of snapshots, the same in sweep files, in the store and after the @ of a column."""

from collections.abc import Iterable
from typing import NamedTuple

Snapshot = int | str  # an epoch, or the name of a Milestone; in a request also LOG
LOG = "log"  # epochs 0, 1, 2, 4, 8, …
FINAL = "final"  # no snapshot, but a time at which to measure


class Milestone(NamedTuple):
    """The first epoch after which the training loss or error is at most `value`."""

    quantity: str  # "loss" or "error"
    value: float

    @property
    def name(self) -> str:
        return f"{self.quantity}={float(self.value)!r}".removesuffix(".0")

    @classmethod
    def from_name(cls, name: str) -> "Milestone":
        quantity, _, value = name.partition("=")
        return cls(quantity, float(value))


def epochs_among(snapshots: Iterable[Snapshot], last: int) -> list[int]:
    """The epochs that they name, up to `last`, in order."""
    named = set(snapshots)
    if LOG in named:
        named |= {0, *(2**power for power in range(last.bit_length()))}
    return sorted(epoch for epoch in named if isinstance(epoch, int) and epoch <= last)


def milestones_among(snapshots: Iterable[Snapshot]) -> list[str]:
    return [name for name in dict.fromkeys(snapshots) if isinstance(name, str) and name not in (LOG, FINAL)]

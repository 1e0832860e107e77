"""One row of the benchmark: our seconds for some work, beside a rival's."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from scripts.benchmark.timing import seconds

PAUSE = 0.3  # seconds, in which one library's threads stop spinning before another's turn

# Called off the clock, it sets a turn up, and returns the work to time.
Runner = Callable[[], Callable[[], object]]


class Race(NamedTuple):
    work: str
    network: str
    examples: int | None  # None if the work takes no data
    rival: str
    ours: list[float]  # seconds, a turn
    theirs: list[float]  # empty if the rival cannot do it; the remark then says why
    remark: str = ""  # how well the two agree, and what else was counted

    @property
    def gain(self) -> float:
        return median(self.theirs) / median(self.ours)


def taking_turns(repeats: int, *runners: Runner) -> list[list[float]]:
    """Each runner's seconds. They alternate, so that a change in the machine's speed falls on all alike."""
    turns = [[_after_pause(runner()) for runner in runners] for _ in range(repeats)]
    return [list(times) for times in zip(*turns, strict=True)]


def _after_pause(work: Callable[[], object]) -> float:
    time.sleep(PAUSE)
    return seconds(work)

"""All measures that need no retraining, on ten times the examples and on ten times the weights."""

import threading
from collections import Counter
from collections.abc import Iterator
from functools import partial

import psutil

from scripts.benchmark.peers.race import Race
from scripts.benchmark.peers.subjects import Subject, convolutional, fit
from scripts.benchmark.peers.together import seconds_of

EXAMPLES = 2_500
WIDTH = 59  # ten times the weights of the usual 16
EPOCHS = 20


def races(subject: Subject, repeats: int) -> Iterator[Race]:
    """One turn, on the convolutional network. The rival is ten times our own seconds on the smaller task."""
    if subject.name != "convolutional":
        return
    small, large = (_seconds_and_memory(subject.first(count)) for count in (EXAMPLES, 10 * EXAMPLES))
    yield _race("ten times the examples", subject.name, 10 * EXAMPLES, small, large)
    few = subject.first(EXAMPLES)
    makers = (convolutional, partial(convolutional, WIDTH))
    narrow, wide = (
        Subject("", make, **fit(make, EPOCHS, few.train), train=few.train, test=few.test) for make in makers
    )
    yield _race("ten times the weights", subject.name, EXAMPLES, *map(_seconds_and_memory, (narrow, wide)))


def _race(
    work: str, network: str, examples: int, small: tuple[Counter[str], float], large: tuple[Counter[str], float]
) -> Race:
    (before, memory_before), (after, memory_after) = small, large
    growth = {name: taken / before[name] for name, taken in after.items() if taken > 0.01 * after.total()}
    worst = max(growth, key=growth.__getitem__)
    remark = (
        f"{after.total() / before.total():.1f}× the time, and {growth[worst]:.1f}× for `{worst}`, the most; "
        f"peak memory goes from {memory_before:,.0f} to {memory_after:,.0f} MB"
    )
    return Race(f"`all`, {work}", network, examples, "10× the smaller", [after.total()], [10 * before.total()], remark)


def _seconds_and_memory(subject: Subject) -> tuple[Counter[str], float]:
    """The memory is the whole process's, which holds all of CIFAR-10 throughout, in megabytes."""
    process, is_done, sizes = psutil.Process(), threading.Event(), []

    def watch() -> None:
        while not is_done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    taken = seconds_of(subject, "all")
    is_done.set()
    return taken, max(sizes) / 1e6

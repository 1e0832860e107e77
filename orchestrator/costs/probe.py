"""--probe: time a few steps of each group's smallest and largest network, on this machine."""

import time
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from gensweep.orchestrator.costs.sizes import epoch_work, trained_on
from gensweep.orchestrator.costs.timings import Timing
from gensweep.worker.config import Run
from gensweep.worker.data.cache import describe
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.stand_ins import stand_in_examples
from gensweep.worker.device import prepare_device
from gensweep.worker.training.trainer import Trainer

BATCHES, SECONDS = 64, 1.0


def probe(runs: Iterable[Run], data: str | None = None) -> list[Timing]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: epoch_work(run.config, data)):
        groups[run.group].append(run)
    return [
        _time(run, describe(run.config.dataset_spec, data))
        for group in groups.values()
        for run in dict.fromkeys([group[0], group[-1]])
    ]


def _time(run: Run, info: DatasetInfo) -> Timing:
    """On stand-ins, which cost what the real examples do."""
    device, total = prepare_device(), trained_on(run.config, info)
    count = min(BATCHES * run.config.batch_size, total)
    examples = stand_in_examples(run.config, info, count, device)
    steps = Trainer(run.config, examples, info).steps
    step = steps.replay or steps.step
    paces: list[float] = []
    deadline, batches = time.perf_counter() + SECONDS, 1
    while len(paces) < 2 or time.perf_counter() < deadline:
        steps.begin_epoch(1)
        started = time.perf_counter()
        for _ in range(batches):
            step()
        steps.loss_sum.item()  # which waits for a GPU
        paces.append((time.perf_counter() - started) / batches)
        batches = max(1, min(count // steps.batch_size, int(SECONDS / 5 / paces[-1])))
    return Timing(run, median(paces[1:]) * total / steps.batch_size)

"""What --dry-run says that a sweep will cost, and on what basis."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import psutil
import torch
from rich.filesize import decimal

from gensweep.orchestrator.costs.memory import run_bytes
from gensweep.orchestrator.costs.probe import probe
from gensweep.orchestrator.costs.runtime import Timing, disk_bytes, epoch_work, epochs_left, estimate, timings
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.orchestrator.view.wording import counted, duration
from gensweep.worker.config import Options, Run, RunConfig
from gensweep.worker.device import device_name, prepare_device
from gensweep.worker.store.survey import survey


def forecast(plan: Plan, with_probe: bool) -> Iterator[str]:
    data = plan.job.options.data
    epochs = sum(epochs_left(run.config, plan.states[run.run_id]) for run in plan.missing)
    timed, basis = _probed(plan) if with_probe else _stored(plan)
    if timed:
        seconds = estimate(plan.missing, plan.states, timed, partial(epoch_work, data=data))
        yield f"Time: {duration(seconds.least)} to {duration(seconds.most)} of one device, at most {epochs:,} epochs."
        yield f"Basis: {basis}."
        if not seconds.lengths_are_known:
            yield "In groups where no run has ended yet, the range goes from one epoch a run to all of them."
    else:
        yield f"Time: at most {epochs:,} epochs. The store has no timings yet; --probe takes some, in seconds."
    disk = sum(disk_bytes(run.config, data) for run in plan.missing if not plan.states[run.run_id].row)
    yield f"Disk: about {decimal(disk)} more, and a checkpoint for each run while it trains."
    if untrained := [run for run in plan.missing if not plan.states[run.run_id].is_trained]:
        yield from _memory(plan.job.options, untrained)


def _stored(plan: Plan) -> tuple[list[Timing], str]:
    """Runs that --only leaves out have timings too."""
    runs = plan.job.sweep.runs
    states = plan.states | survey(plan.job.store, {run.run_id for run in runs} - plan.states.keys(), whole=False)
    timed = timings(runs, states)
    devices = sorted({states[timing.run.run_id].row.get("device", "") for timing in timed} - {""})
    basis = f"the store's timings of {counted(len(timed), 'run')}" + (
        f", on {' and '.join(devices)}" if devices else ""
    )
    if untimed := sorted({run.group for run in plan.missing} - {timing.run.group for timing in timed}):
        basis += f"; {', '.join(untimed)} only by analogy, which can be far off"
    return timed, basis


def _probed(plan: Plan) -> tuple[list[Timing], str]:
    torch.set_num_threads(1)  # as each of a launch's runs has
    timed, device = probe(plan.missing, plan.job.options.data), device_name(prepare_device())
    place = "one core of this machine" if device == "cpu" else f"this machine's {device}"
    return timed, f"a probe of {counted(len(timed), 'network')} on {place}"


def _memory(options: Options, runs: Sequence[Run]) -> Iterator[str]:
    torch.set_num_threads(1)  # on a busy machine, more would spend seconds waiting for each other
    gpu_bytes = torch.cuda.get_device_properties(0).total_memory if _is_on_gpu(options) else math.inf
    needs = {run.config: run_bytes(run.config, options.data, gpu_bytes) for run in runs}
    largest = max(needs, key=needs.__getitem__)
    yield f"Memory: about {decimal(needs[largest])} on its device for the largest run ({_size(largest)})."
    room, place = _room(options)
    if too_large := sum(need > room for need in needs.values()):
        yield (
            f"Warning: {counted(too_large, 'run')} cannot fit in the {decimal(room)} of {place}; train on a device "
            "with more memory, or lower `batch_size`, `views`, `image_size` or the network's size."
        )


def _is_on_gpu(options: Options) -> bool:
    return options.device != "cpu" and torch.cuda.is_available()


def _room(options: Options) -> tuple[int, str]:
    if not _is_on_gpu(options):
        return psutil.virtual_memory().total, "this machine's memory"
    gpu = torch.cuda.get_device_properties(0)
    share = f"1/{options.runs_per_gpu} of " if options.runs_per_gpu > 1 else ""
    return gpu.total_memory // options.runs_per_gpu, f"{share}this machine's {gpu.name}"


def _size(config: RunConfig) -> str:
    settings = config.settings()
    sizes = (f"{name} {settings[name]}" for name in ("width", "depth", "batch_size") if name in settings)
    return ", ".join([config.model, *sizes])

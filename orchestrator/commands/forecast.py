"""What --dry-run says that a sweep will cost, and on what basis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import psutil
import torch
from rich.filesize import decimal

from gensweep.orchestrator.costs.disk import disk_bytes
from gensweep.orchestrator.costs.measuring import PASSES_AN_EPOCH, passes, trainings
from gensweep.orchestrator.costs.memory import run_bytes, without_smaller
from gensweep.orchestrator.costs.probe import probe
from gensweep.orchestrator.costs.runtime import can_converge, estimate
from gensweep.orchestrator.costs.sizes import epoch_work, size_of
from gensweep.orchestrator.costs.timings import Timing, timings
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.orchestrator.view.wording import counted, duration
from gensweep.worker.config import Options, Run, RunConfig
from gensweep.worker.device import device_name, prepare_device
from gensweep.worker.store.survey import survey


def forecast(plan: Plan, with_probe: bool) -> Iterator[str]:
    yield from _time(plan, with_probe)
    yield _disk(plan)
    if to_train := [left.run for left in plan.remainders if left.most_epochs]:
        yield from _memory(plan.job.options, to_train)


def cost_of_measures(plan: Plan) -> Iterator[str]:
    """Of all that are chosen, for the group that has the costliest."""
    chosen = {run.measures for run in plan.missing}
    if plan.job.is_imported:  # which cannot be trained again
        chosen = {tuple(each for each in measures if not trainings([each])) for measures in chosen}
    costs = max(map(passes, chosen), key=lambda each: sum(each.values()))
    if (total := sum(costs.values())) < 1.5:
        yield "Measures: about one pass over the training set, or less, each time that they are taken."
    else:
        costliest = ", ".join(f"{name} {costs[name]:.3g}" for name in list(costs)[:3] if costs[name])
        yield (
            f"Measures: about {total:,.0f} passes over a training set of CIFAR-10's size, or "
            f"{total / PASSES_AN_EPOCH:,.1f} epochs, each time that they are taken. The costliest: {costliest}."
        )
    if epochs := sum(left.to_retrain for left in plan.remainders if not plan.job.is_imported):
        times = counted(max(map(trainings, chosen)), "training")
        yield f"Retraining: up to {times} of a run's length each time, and at most {counted(epochs, 'epoch')} in all."


def _time(plan: Plan, with_probe: bool) -> Iterator[str]:
    epochs = f"at most {counted(sum(left.most_epochs for left in plan.remainders), 'epoch')}"
    timed, basis = _probed(plan) if with_probe else _stored(plan)
    if not timed:
        yield f"Time: {epochs}. The store has no timings yet; --probe takes some, in seconds."
        return
    seconds = estimate(plan.remainders, timed, partial(epoch_work, data=plan.job.options.data))
    yield f"Time: {duration(seconds.least)} to {duration(seconds.most)} of one device, {epochs}."
    yield f"Basis: {basis}."
    ended = {timing.run.group for timing in timed if timing.epochs}
    open_ended = {left.run.group for left in plan.remainders if left.to_train and can_converge(left.run.config)}
    if not seconds.lengths_are_known or open_ended - ended:
        yield "In groups where no run has ended yet, the range goes from one epoch a run to all of them."


def _disk(plan: Plan) -> str:
    needs = [disk_bytes(left, plan.job.options.data) for left in plan.remainders]
    line = f"Disk: about {decimal(sum(need.total for need in needs))} more"
    if for_snapshots := sum(need.for_snapshots for need in needs):
        line += f", up to {decimal(for_snapshots)} of it for snapshots"
    if any(left.to_train for left in plan.remainders):
        line += ", and a checkpoint for each run while it trains"
    return f"{line}."


def _stored(plan: Plan) -> tuple[list[Timing], str]:
    """Runs that --only leaves out have timings too."""
    left_out = [run for run in plan.job.sweep.runs if run.run_id not in plan.states]
    states = plan.origin_states | plan.states
    if left_out:
        states |= survey(plan.job.store, (run.run_id for run in left_out), whole=False)
    with_origins = {run.run_id: run for run in plan.missing}
    runs = (
        replace(run, origins=planned.origins) if (planned := with_origins.get(run.run_id)) and planned.origins else run
        for run in plan.job.sweep.runs
    )
    timed = timings(runs, states)
    basis = f"the store's timings of {counted(len(timed), 'run')}"
    if devices := sorted({timing.device for timing in timed} - {""}):
        basis += f", on {' and '.join(devices)}"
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
    sizes = [size_of(run.config) for run in runs]
    configs = {size: run.config for size, run in zip(sizes, runs, strict=True)}
    need = cache(partial(run_bytes, data=options.data, gpu_bytes=gpu_bytes))
    largest = max(without_smaller(configs.values()), key=need)
    yield f"Memory: about {decimal(need(largest))} on its device for the largest run ({_size(largest)})."
    room, place = _room(options)
    if need(largest) > room:
        too_large = sum(need(configs[size]) > room for size in sizes)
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

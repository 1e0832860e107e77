"""What --dry-run says of a sweep that is too small for its report to show much."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gensweep.analysis.statistics.draws import LEAST_UNITS
from gensweep.analysis.statistics.power import USEFUL_TAU, configurations_to_show, rounded_up, tau_to_beat_chance
from gensweep.analysis.statistics.sign_error import LEAST_EFFECTIVE_PAIRS
from gensweep.analysis.wording import first_few
from gensweep.format.settings import SAMPLED, SEEDS
from gensweep.orchestrator.jobs.plan import Plan
from gensweep.orchestrator.view.wording import counted
from gensweep.worker.config import Run
from gensweep.worker.data.cache import describe, is_own

HIGH_TAU = 0.6  # few measures do better, so a grid that needs more shows next to nothing
LEAST_SEEDS = math.ceil(math.sqrt(LEAST_EFFECTIVE_PAIRS))


class GridSize(NamedTuple):
    configurations: int
    measures: int
    has_seeds: bool
    is_sampled: bool


def warn_of_small_grids(plan: Plan) -> Iterator[str]:
    """For the groups with runs to train. The report will cover each one's whole grid, whatever --only chooses now."""
    sweep, groups = plan.job.sweep, defaultdict(list)
    for run in sweep.runs:
        groups[run.group].append(run)
    to_train = {left.run.run_id for left in plan.remainders if left.to_train}
    pending = {run.group: run for run in plan.job.selected if run.run_id in to_train}
    tested = max(1, sum(len(runs) > 1 for runs in groups.values()))

    alike, few_seeds, no_pairs = defaultdict(list), [], []
    for name, run in pending.items():
        measures = {measure for each in groups[name] for measure in each.measures}
        axes = [axis for axis in sweep.axes.get(name, []) if not axis.startswith(SAMPLED)]
        if not measures or _is_capacity_test(run, axes):
            continue
        seeds = _seeds_by_configuration(groups[name])
        alike[GridSize(len(seeds), len(measures), max(seeds) > 1, name in sweep.sampled_groups)].append(name)
        if len(seeds) > 1 and _has_accuracy(run, plan.job.options.data):
            if _differ_only_together(groups[name], axes):
                no_pairs.append(name)
            elif max(seeds) < LEAST_SEEDS:
                few_seeds.append(name)
    for size, names in alike.items():
        if problem := _problem(size, tested):
            needed = rounded_up(configurations_to_show(USEFUL_TAU, size.measures * tested))
            yield (
                f"Warning: {_subject(names, len(groups))} only {counted(size.configurations, 'configuration')}. "
                f"{problem} About {needed} configurations would show a τ of {USEFUL_TAU}."
                + (" Raising `samples` keeps the runs that are done." if size.is_sampled else "")
            )
    for names, need in (
        (few_seeds, f"at least {LEAST_SEEDS} seeds"),
        (no_pairs, f"configurations that differ in one setting alone, as on a listed axis, and {LEAST_SEEDS} seeds"),
    ):
        if names:
            where = "" if len(names) == len(groups) else f" for {first_few(names, 6)}"
            yield f"The report will have no robust sign error{where}: that takes {need}."


def _subject(names: list[str], groups: int) -> str:
    if len(names) == groups:
        return "the grid has" if groups == 1 else "each group has"
    return f"{names[0]} has" if len(names) == 1 else f"{first_few(names, 6)} each have"


def _problem(size: GridSize, groups: int) -> str | None:
    if size.has_seeds and size.configurations < LEAST_UNITS:
        return f"With fewer than {LEAST_UNITS}, a result says nothing of other configurations."
    tau = tau_to_beat_chance(size.configurations, size.measures * groups)
    among = f"With {counted(size.measures, 'measure')}" + (f" in {groups} groups" if groups > 1 else "")
    if tau > 1:
        return f"{among}, not even a perfect one could beat chance."
    return f"{among}, it takes a τ of about {tau:.2f} to beat chance." if tau > HIGH_TAU else None


def _seeds_by_configuration(runs: Sequence[Run]) -> list[int]:
    settings = ({key: value for key, value in run.config.settings().items() if key not in SEEDS} for run in runs)
    return list(Counter(map(repr, settings)).values())


def _differ_only_together(runs: Sequence[Run], axes: Sequence[str]) -> bool:
    """Whether no two configurations differ in one axis alone, as when several are sampled and none is listed."""
    settings = [run.config.settings() for run in runs]
    rows = {tuple(repr(each.get(axis)) for axis in axes) for each in settings}
    return all(len({row[:n] + row[n + 1 :] for row in rows}) == len(rows) for n in range(len(axes)))


def _is_capacity_test(run: Run, axes: Sequence[str]) -> bool:
    """Those have rules of their own, which need few runs."""
    is_hidden_units = run.config.model == "shallow" and list(axes) == ["width"]
    return is_hidden_units or "random_labels" in axes or "confusion_size" in axes


def _has_accuracy(run: Run, data: str | None) -> bool:
    """A gap of losses has no sign error, however many seeds there are."""
    return not is_own(run.config.dataset_spec) or describe(run.config.dataset_spec, data).has_classes

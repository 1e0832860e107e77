"""`gensweep measure` stops early when a measure raises on each of the first few runs."""

from collections.abc import Iterable

from gensweep.worker.config import Options
from gensweep.worker.store import Store
from gensweep.worker.store.survey import RunState, survey

FIRST_RUNS = 3


def always_failing(states: Iterable[RunState], options: Options) -> list[str]:
    """The measures that raised on every run that this launch has measured, once it has measured a few.

    A launch that trains goes on: its runs keep their weights, and the mended measure can be added afterwards.
    """
    failures = [set(state.failed_measures) for state in states if _was_measured(state, options.launch)]
    if options.may_train or len(failures) < FIRST_RUNS:
        return []
    return sorted(set.intersection(*failures))


class EarlyStop:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._ended: dict[str, RunState] = {}

    def is_due_after(self, run_id: str) -> bool:
        if not self.options.may_train:
            self._ended |= survey(Store(self.options.store), [run_id], whole=False)
        return bool(always_failing(self._ended.values(), self.options))


def _was_measured(state: RunState, launch: str) -> bool:
    """No measure is called on a run that diverged, so it shows nothing."""
    has_ended = state.attempt.get("state") == "done" or bool(state.failed_measures)
    return has_ended and state.attempt.get("launch") == launch and state.state != "diverged"

"""Which states count towards the statistics, and the sentences that say so."""

from collections import Counter
from collections.abc import Collection, Iterator

import pandas as pd

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.sources.cells import label, level
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.trackers import FAILURE_FLAGS, FINISHED, SUCCESS_FLAGS, UNFINISHED, without_prefix
from gensweep.analysis.wording import counted, first_few
from gensweep.format.states import IMPORTED, NO_RESULT, TRAINED

NO_GAP = "without a gap"
_NO_RESULT = (*NO_RESULT, "unreadable")
_COUNTING = {"converged", "max_epochs", IMPORTED, *FINISHED}
_KNOWN = {*TRAINED, IMPORTED, *_NO_RESULT, *FINISHED, *UNFINISHED}


def reasons_by_state(states: pd.DataFrame, converged_only: bool) -> pd.Series:
    """Why each run is left out, or "". Where there are several columns of states, a run must pass in each."""
    columns = [cells.map(_state) for _, cells in states.items() if any(map(label, cells))]
    if converged_only and len(states) and not columns:
        raise AnalysisError("The table has no 'state' column to say which runs converged; leave out --converged-only.")
    reasons = pd.Series("", states.index, object)
    for column in [column for column in columns if _KNOWN & set(column)] or columns:
        present = set(column)
        why = {state: state or "without a state" for state in present if _is_left_out(state, present, converged_only)}
        reasons = reasons.where(reasons != "", [why.get(state, "") for state in column])
    return reasons


def describe_states(cells: pd.Series, reasons: pd.Series, is_store: bool, converged_only: bool) -> Iterator[str]:
    """`reasons` is what `reasons_by_state` gave."""
    states = cells.map(_state)
    counts = Counter(states)
    if not any(counts):
        return
    was_trained = is_store or counts.keys() & set(TRAINED)
    if counts["converged"] or counts["max_epochs"] or (was_trained and not counts[IMPORTED]):
        yield f"Converged: {counted(counts['converged'], 'run')}."
    if counts["max_epochs"]:
        kept = "left out (--converged-only)" if converged_only else "kept (--converged-only leaves them out)"
        yield f"Missed the milestone (max_epochs): {counted(counts['max_epochs'], 'run')}, {kept}."
    if counts["diverged"]:
        yield f"Diverged: {counted(counts['diverged'], 'run')}, left out."
    caveat = ", taken as converged, though that state does not say so" if converged_only else ""
    if counts[IMPORTED]:
        yield f"Trained elsewhere and imported: {counted(counts[IMPORTED], 'run')}{caveat}."
    if finished := sum(counts[state] for state in FINISHED):
        yield f"Finished: {counted(finished, 'run')}{caveat}."
    without_result = dict.fromkeys([*_NO_RESULT, *sorted(UNFINISHED)])
    missing = ", ".join(f"{counts[state]} {state}" for state in without_result if counts[state])
    if missing and is_store:
        yield f"Missing: {missing}. The tables cover the other runs only."
    elif missing:
        yield f"Left out, as they did not finish: {missing}."
    unknown = cells[~states.isin(_KNOWN)].map(label)
    is_kept = reasons[unknown.index] == ""
    for fate, names in (("kept", unknown[is_kept]), ("left out", unknown[~is_kept])):
        if len(names):
            listed = (f"{name!r} ({counted(count, 'run')})" for name, count in Counter(names).items())
            yield (
                f"Unknown state in column {cells.name}, {fate}: {first_few(listed, 12)}; "
                "write 'finished' or 'failed' there to decide."
            )


def describe_flag(cells: pd.Series) -> Iterator[str]:
    """A column such as `diverged`, among the runs that count. Such flags mean too many things to decide by."""
    name, words = folded(without_prefix(str(cells.name))), cells.map(_state)
    is_set = words.isin(["true", "yes", "1", "1.0"])
    if name in SUCCESS_FLAGS and is_set.any():
        marked, how = ~is_set, f"not marked as {name}"
    elif name in FAILURE_FLAGS:
        marked, how = is_set, f"marked as {name}"
    elif name == "exit_code":
        marked, how = ~cells.map(level).isin([0, ""]), "ended with an exit code other than 0"
    else:
        marked = words.isin([*UNFINISHED, "diverged", "deleted"])
        how = f"marked as {' or '.join(words[marked].unique())} in column {cells.name}"
    if marked.any():
        yield f"Counted, though {how}: {counted(marked.sum(), 'run')}; delete any that failed."


def _state(cell: object) -> str:
    return folded(label(cell)).removeprefix("trialstate.")  # as Python prints Optuna's


def _is_left_out(state: str, present: Collection[str], converged_only: bool) -> bool:
    if converged_only:
        return state not in ("converged", IMPORTED, *FINISHED)
    if state in _KNOWN:
        return state not in _COUNTING
    # Where the table says which runs finished, one in an unknown state is not among them.
    return bool(state) and not _COUNTING.isdisjoint(present)

"""Which states count towards the statistics, and the sentences that say so."""

from collections import Counter
from collections.abc import Iterable

from analysis.wording import counted

NO_GAP = "without a gap"
_NO_RESULT = ("pending", "running", "failed", "unreadable")


def is_left_out(state: str, converged_only: bool) -> bool:
    return state != "converged" if converged_only else state == "diverged" or state in _NO_RESULT


def describe_states(states: Iterable[str], converged_only: bool) -> list[str]:
    counts = Counter(states)
    kept = "left out (--converged-only)" if converged_only else "kept (--converged-only leaves them out)"
    lines = [
        f"Converged: {counted(counts.pop('converged', 0), 'run')}.",
        f"Missed the milestone (max_epochs): {counted(counts.pop('max_epochs', 0), 'run')}, {kept}.",
        f"Diverged: {counted(counts.pop('diverged', 0), 'run')}, left out.",
    ]
    if missing := [f"{counts.pop(state)} {state}" for state in _NO_RESULT if state in counts]:
        lines.append(f"Missing: {', '.join(missing)}. The tables cover the other runs only.")
    return lines + [f"State {state!r}: {counted(count, 'run')}, {kept}." for state, count in counts.items()]

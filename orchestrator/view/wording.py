"""Runs, counts and times in words."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rich.console import Console

from gensweep.worker.store.survey import RunState


def plain_console(soft_wrap: bool = True, **options: Any) -> Console:
    """One that leaves users' text as it is, and long lines whole, so that a path or command can be copied."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=soft_wrap, **options)


def label(group: str, settings: Mapping[str, Any], axes: Mapping[str, Sequence[str]]) -> str:
    keys = [*axes.get(group, []), *(["seed"] if settings["seed"] else []), "data_seed", "order_seed"]
    return " ".join([group, *(f"{key}={settings[key]}" for key in keys if key in settings)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(states: Collection[RunState], failed: Collection[RunState]) -> str:
    """Training and measuring apart, since a run whose measure has failed still has its result."""
    trained, in_measuring = (sum(bool(state.row) for state in some) for some in (states, failed))
    words = f"{trained:,} of {counted(len(states), 'run')} trained, but measuring failed for {in_measuring:,}"
    return words + (
        f", and {len(failed) - in_measuring:,} failed without a result" if len(failed) > in_measuring else ""
    )


def duration(seconds: float) -> str:
    for unit, size, limit in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 48)):
        if (amount := seconds / size) < limit:
            return f"{amount:.1f} h" if unit == "h" else f"{amount:.0f} {unit}"
    return f"{seconds / 86400:,.1f} days"


def progress(attempt: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """How far a running attempt is."""
    if attempt.get("repeating") is not None:
        return f"training again for a snapshot, at epoch {attempt['repeating']}"
    if again := attempt.get("retraining"):
        epoch = f"epoch {again['epoch']}/{again['epochs']}"
        return f"measuring {again['measure']}: training {again['training']}, at {epoch}"
    if attempt.get("measuring"):
        return "measuring"
    if attempt.get("loss") is None:
        return "in its first epoch"
    epoch = f"epoch {attempt['epoch']}/{settings['max_epochs']}"
    milestone = f"{'error ' if settings.get('stop_on') == 'error' else ''}{settings['milestone']:g}"
    return f"{epoch}, loss {attempt['loss']:.3g} (milestone {milestone})"

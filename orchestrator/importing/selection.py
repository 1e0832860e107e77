"""The imported runs that `--only KEY=V[,V]` picks. Their settings have any names, unlike a sweep's."""

import json
import re
from collections.abc import Sequence
from typing import Any

from gensweep.errors import InputError
from gensweep.orchestrator.importing.arguments import value_of
from gensweep.worker.imported import ImportedRun

MOST_LISTED = 30


def select_imported(runs: Sequence[ImportedRun], only: Sequence[str]) -> tuple[ImportedRun, ...]:
    """Each value must match by itself: a misspelt one would otherwise leave runs out without a word."""
    kept = list(runs)
    for condition in only:
        key, _, texts = (part.strip() for part in condition.partition("="))
        if key not in (keys := dict.fromkeys(key for run in runs for key in _columns(run))):
            raise InputError(f"--only {condition!r}: the runs have no {key!r}; choose from {', '.join(keys)}.")
        wanted = [text.strip() for text in re.findall(r"\[[^\]]*\]|[^,]+", texts)]
        for text in wanted or [""]:
            if not any(_has(run, key, text) for run in runs):
                present = list(dict.fromkeys(json.dumps(_columns(run).get(key)) for run in runs))[:MOST_LISTED]
                raise InputError(f"--only {condition!r}: no run has {text!r}; choose from {', '.join(present)}.")
        kept = [run for run in kept if any(_has(run, key, text) for text in wanted or [""])]
        if not kept:
            raise InputError(f"--only {condition!r}: the --only before it leave no such run; loosen one.")
    return tuple(kept)


def _columns(run: ImportedRun) -> dict[str, Any]:
    return run.settings | {"group": run.group, "run_id": run.run_id, "checkpoint": run.checkpoint}


def _has(run: ImportedRun, key: str, text: str) -> bool:
    return _columns(run).get(key) in (text, value_of(text))

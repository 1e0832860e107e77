"""What a reader should know of how a store's results were made."""

import json
from collections import defaultdict
from collections.abc import Iterator

from gensweep.analysis.sources.store.files import Record
from gensweep.analysis.wording import counted, first_few

FIRST_RELEASE = "0.1.0"


def remarks(results: dict[str, Record]) -> Iterator[str]:
    yield from _notes(results)
    old = [result["settings"] for result in results.values() if versions(result).get("gensweep") == FIRST_RELEASE]
    if count := sum("model.code" in settings for settings in old):
        yield (
            f"gensweep {FIRST_RELEASE} made {counted(count, 'run')} of your own network, and its numbers are wrong if "
            "the network has layers that are unused or skipped in some steps, state outside its state_dict, or an "
            "output that is random or depends on the batch in evaluation mode. "
            "If so, launch into a new store."
        )
    if count := sum("optimizer.code" in settings for settings in old):
        yield (
            f"gensweep {FIRST_RELEASE} made {counted(count, 'run')} of your own optimiser, and gave no closure to a "
            "`step` for which it is optional. If yours needs one, as SAM does, launch into a new store."
        )


def versions(result: Record) -> dict[str, str]:
    try:
        return {library: version for library, version in json.loads(result["versions"]).items() if version}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}  # no statistic depends on them


def _notes(results: dict[str, Record]) -> Iterator[str]:
    runs: dict[str, list[str]] = defaultdict(list)
    for run_id, result in results.items():
        for note in (result.get("note") or "").splitlines():
            runs[note].append(run_id)
    for note, ids in runs.items():
        yield f"The note on {counted(len(ids), 'run')} ({first_few(ids, 3)}): {note}."

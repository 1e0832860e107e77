"""`gensweep import`: make a store of networks that were trained elsewhere."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rich.progress import track

from gensweep.errors import InputError
from gensweep.format import layout
from gensweep.format.settings import SEEDS
from gensweep.orchestrator.commands.summary import INTERRUPTED, interrupt_on_signals
from gensweep.orchestrator.importing.checking import CheckedRun, check_rows
from gensweep.orchestrator.importing.manifest import Manifest, read_manifest_table
from gensweep.orchestrator.importing.writing import earlier_versions, is_stored, retire, unlisted_rows, write_run
from gensweep.orchestrator.jobs.job import make_options, this_command
from gensweep.orchestrator.jobs.plan import fingerprints_here
from gensweep.orchestrator.plugins import name_plugin
from gensweep.orchestrator.view.wording import counted, plain_console
from gensweep.worker.config import Options
from gensweep.worker.gpu_support import check_gpu
from gensweep.worker.store import Store
from gensweep.worker.store.lease import hold, stop_requested
from gensweep.worker.store.manifest import (
    check_fingerprints,
    check_kind,
    read_manifest,
    record_digests,
    write_entries,
)
from gensweep.worker.store.store import Damaged
from gensweep.worker.store.survey import RunState, survey
from gensweep.worker.task import LOSSES

ACCURACY_TOLERANCE = 0.006  # a stated accuracy may have been rounded to whole per cent


def import_runs(
    table: str,
    location: str,
    model: str,
    dataset: str,
    loss: str = "cross_entropy",
    data: str | None = None,
    changes: Sequence[str] = (),
) -> int:
    """Returns the exit status. `model`, `dataset` and `loss` are as they were typed."""
    say = plain_console().print
    references = _references(model, dataset, loss)
    plugins = tuple(name_plugin(reference, Path(), slot) for slot, reference in references.items())
    options = make_options(location, data, plugins=plugins, may_train=False)
    store = Store(options.store)
    store.require_bucket()
    check_kind(store, imported=True)
    check_gpu()
    manifest = read_manifest_table(table, plugins, loss, changes, say)
    checked = check_rows(manifest, options.data, say)
    fingerprints = fingerprints_here(dict.fromkeys(each.run.config.dataset_spec for each in checked), options)
    _check_same_data(store, checked, fingerprints)
    axes = _axes(checked)
    say(f"Hyper-parameters: {', '.join(dict.fromkeys(key for keys in axes.values() for key in keys)) or 'none vary'}.")
    interrupt_on_signals()
    store.create()
    with hold(store, options.launch):
        check_kind(store, imported=True)  # a launch may have come since
        # store.json first, so that nothing is ever in the store that could be taken for a sweep's.
        entries = [each.run.entry() for each in checked]
        write_entries(store, manifest.path.stem, axes, entries, fingerprints, options.data, imported=True)
        record_digests(store, {plugin.digest: plugin.digest for plugin in plugins})
        for pattern in layout.WRITTEN:
            store.delete_drafts(pattern)
        try:
            _write_missing(checked, manifest, options, say)
        except KeyboardInterrupt:
            say(f"Stopped. To import the rest:\n  {this_command()}")
            return INTERRUPTED
    for line in _doubts(checked, survey(store, (each.run.run_id for each in checked), whole=False)):
        say(line)
    places = dict.fromkeys(reference.rpartition(":")[0] for reference in references.values())
    code = [word for place in places for word in ("--code", place)]
    say(f"To measure and report them:\n  {shlex.join(['gensweep', 'measure', store.location, 'capacity', *code])}")
    return 0


def _references(model: str, dataset: str, loss: str) -> dict[str, str]:
    """The user's functions, by slot."""
    if loss not in LOSSES and ":" not in loss:
        raise InputError(
            f"There is no loss {loss!r}; give --loss {', '.join(LOSSES)}, or your own as file.py:function."
        )
    if ":" not in dataset:
        raise InputError(
            f"--dataset {dataset!r} names no function; give file.py:function, which returns the examples with the "
            "preprocessing that the networks were trained with."
        )
    references = {"dataset": dataset, "model": model}
    return references if loss in LOSSES else references | {"loss": loss}


def _check_same_data(store: Store, checked: list[CheckedRun], fingerprints: dict[str, str]) -> None:
    with suppress(Damaged):  # it is written anew, and the runs know their data too
        check_fingerprints(store, (read_manifest(store) or {}).get("fingerprints", {}).items(), fingerprints)
    rows = (state.row for state in survey(store, (each.run.run_id for each in checked), whole=False).values())
    check_fingerprints(store, [(row["dataset"], row["fingerprint"]) for row in rows if row], fingerprints)


def _axes(checked: list[CheckedRun]) -> dict[str, list[str]]:
    """The settings that vary in each group, other than seeds."""
    groups = defaultdict(list)
    for each in checked:
        groups[each.run.group].append(each.run.settings)
    return {
        group: [
            key
            for key in dict.fromkeys(key for settings in members for key in settings)
            if key not in SEEDS and any(settings.get(key) != members[0].get(key) for settings in members)
        ]
        for group, members in groups.items()
    }


def _write_missing(checked: list[CheckedRun], manifest: Manifest, options: Options, say: Callable[[str], None]) -> None:
    store, console = Store(options.store), plain_console()
    runs = {each.run.run_id: each for each in reversed(checked)}  # a shared run has its first group
    states, unlisted = survey(store, runs), unlisted_rows(store, set(runs))
    earlier = {name: earlier_versions(each, unlisted) for name, each in runs.items()}
    missing = [each for name, each in reversed(runs.items()) if not is_stored(store, each, states[name])]
    missing.sort(key=lambda each: each.run.config.dataset_spec.key)  # so that each data set is loaded once
    for each in track(missing, "Importing", console=console, transient=True, disable=not console.is_terminal):
        if stop_requested(store, options.launch):
            raise KeyboardInterrupt
        write_run(each, manifest.path.parent, earlier[each.run.run_id], options)
    replaced = {name: row for versions in earlier.values() for name, row in versions.items()}
    for row in replaced.values():
        retire(store, row)
    say(f"Imported {counted(len(missing), 'run')}; {len(runs) - len(missing):,} were there. Store: {store.location}")
    if replaced:
        say(f"Replaced {counted(len(replaced), 'run')} whose row has changed, and kept the measures that still hold.")
    if others := len(unlisted) - len(replaced):
        say(f"Not in this import, but kept for `report --all-runs`: {counted(others, 'run')} of earlier ones.")


def _doubts(checked: list[CheckedRun], states: dict[str, RunState]) -> Iterator[str]:
    rows = [(each.row, states[each.run.run_id].row) for each in checked]
    for note in dict.fromkeys(note for _, result in rows for note in (result["note"] or "").splitlines()):
        yield f"Warning, on at least one run: {note}."
    for row, result in rows:
        if result["state"] == "diverged":
            yield f"Warning: the loss of {row.checkpoint} is not finite, so it counts as diverged."
    if any(result["state"] != "diverged" and result["test_accuracy"] is None for _, result in rows):
        yield (
            "There are no accuracies, since the targets are not one whole number an example. "
            "So the gap is test loss minus training loss."
        )
    pairs = [(row.checkpoint, row.stated_accuracy, result["test_accuracy"]) for row, result in rows]
    known = [(name, stated, found) for name, stated, found in pairs if stated is not None and found is not None]
    scale = 100 if any(stated > 1 for _, stated, _ in known) else 1
    if wrong := [each for each in known if abs(each[1] / scale - each[2]) > ACCURACY_TOLERANCE]:
        name, stated, found = wrong[0]
        yield (
            f"Warning: the manifest has another test accuracy for {counted(len(wrong), 'run')}, such as {stated:g} for "
            f"{name}, which gets {found * scale:.4g} here. Check the preprocessing and the model's arguments."
        )
    elif known:
        yield "The test accuracies agree with the manifest's."

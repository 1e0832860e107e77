"""The files that `gensweep clean` can remove from a store, by kind. None of them holds a number of a report."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import Enum
from typing import NamedTuple

from gensweep.format import layout
from gensweep.worker.config import Run, RunConfig
from gensweep.worker.store.listed import lacking_of
from gensweep.worker.store.store import Row, Store, is_imported
from gensweep.worker.store.survey import RunState, survey

_DRAFT = re.compile(r"(.+/)?\.[^/]+\.[0-9a-f]{8}")
_WEIGHTS = re.compile(
    rf"{layout.WEIGHTS}/({layout.RUN_ID})/({layout.ATTEMPT_NAME})/"
    rf"((?:initial|final|epoch\d+)\.pt|{re.escape(layout.OPTIMIZER)}|course\.json)"
)
_CHECKPOINT = re.compile(  # with its losses, which would show epochs that are lost without it
    rf"{layout.ATTEMPTS}/({layout.RUN_ID})/{layout.ATTEMPT_NAME}\."
    rf"(?:{re.escape(layout.CHECKPOINT)}|{re.escape(layout.LOSSES)})"
)
_IMAGES = re.compile(rf"{layout.IMAGES}/\w+\.(npz|json)")
_FOLDERS = (
    *(*layout.SCHEMAS, *layout.SNAPSHOT_SCHEMAS),
    *(layout.ATTEMPTS, layout.WEIGHTS, layout.IMAGES, layout.DAMAGED, layout.REPLACED),
)


class Kind(Enum):
    """What the files are, and the flag that takes them. Those without one are of no use to any command."""

    DRAFTS = "half-written files", ""
    LEFTOVERS = "leftovers of finished runs' attempts", ""
    OLD_WEIGHTS = "weights of earlier sweeps", "--old-sweeps"
    OLD_CHECKPOINTS = "checkpoints of earlier sweeps", "--old-sweeps"
    SNAPSHOTS = "weights of snapshots", "--snapshots"
    OPTIMIZER = "optimisers' state", "--optimizer-state"
    IMAGES = "downloaded data sets", "--images"
    SET_ASIDE = "damaged/ and replaced/", "--set-aside"

    def __init__(self, words: str, flag: str) -> None:
        self.words, self.flag = words, flag


class File(NamedTuple):
    path: str
    size: int
    run_id: str | None


class Removable(NamedTuple):
    files: dict[Kind, list[File]]  # each file is under one kind
    spared: set[str]  # the runs whose files stay, since the last sweep needs them to finish
    linked: int  # the count of files that stay because a link leads to them


def find_removable(store: Store, manifest: Row, flags: Collection[str]) -> Removable:
    """A file of two kinds, such as an earlier sweep's snapshot, is under one that `flags` take, if there is one."""
    sizes = {name: info.size or 0 for name, info in store.entries().items() if info.is_file and _is_our_draft(name)}
    for folder in _FOLDERS:
        entries = store.entries(folder, recursive=True).items()
        sizes |= {f"{folder}/{name}": info.size or 0 for name, info in entries if info.is_file}
    owners = {path: match[1] for path in sizes if (match := _WEIGHTS.fullmatch(path) or _CHECKPOINT.fullmatch(path))}
    listed = {run["run_id"] for run in manifest["runs"]}
    states = survey(store, listed.union(owners.values()))
    needed = _needed_to_finish(store, manifest, states)
    unsettled = {run_id for run_id in set(owners.values()) if _is_unsettled(store, run_id, states[run_id])}
    files, spared, linked = defaultdict(list), set(), 0
    for path, size in sorted(sizes.items()):
        if (run_id := owners.get(path)) in unsettled:
            continue
        kinds = list(_kinds_in_a_run(path, states[run_id], run_id in listed) if run_id else _other_kinds(path))
        if not kinds:
            continue
        if run_id in needed and kinds[0].flag:
            spared.add(run_id)
        elif _is_behind_a_link(store, path):
            linked += 1
        else:
            files[next((kind for kind in kinds if kind.flag in flags), kinds[0])].append(File(path, size, run_id))
    return Removable({kind: files[kind] for kind in Kind if kind in files}, spared, linked)


def _is_our_draft(name: str) -> bool:
    """The user's own files may lie beside store.json."""
    records = (layout.MANIFEST, layout.DIGESTS, layout.TRAITS, layout.VERSIONS)
    return bool(_DRAFT.fullmatch(name)) and name[1:].rpartition(".")[0] in records


def _other_kinds(path: str) -> Iterator[Kind]:
    if _DRAFT.fullmatch(path):
        yield Kind.DRAFTS
    elif _IMAGES.fullmatch(path):
        yield Kind.IMAGES
    # A versions.json there tells later runs that the list of dropped measures is lost.
    elif path.partition("/")[0] in (layout.DAMAGED, layout.REPLACED) and f"/{layout.VERSIONS}" not in path:
        yield Kind.SET_ASIDE


def _kinds_in_a_run(path: str, state: RunState, is_listed: bool) -> Iterator[Kind]:
    weights = _WEIGHTS.fullmatch(path)
    if not (weights and weights[2] == state.row.get("attempt")):  # a checkpoint, or the snapshots that one names
        if state.row and not state.lacks_weights:
            yield Kind.LEFTOVERS
        elif not is_listed:
            yield Kind.OLD_CHECKPOINTS
        return
    if not is_listed:
        yield Kind.OLD_WEIGHTS
    if weights[3] == layout.OPTIMIZER:
        yield Kind.OPTIMIZER
    elif weights[3].startswith("epoch") and weights[3].removesuffix(".pt") not in layout.MOMENTS:
        yield Kind.SNAPSHOTS


def _is_unsettled(store: Store, run_id: str, state: RunState) -> bool:
    """Whether the next launch must mend its result, or finish its commit. It may need any of the run's files."""
    if state.damaged or (state.row and not (state.has_curve or is_imported(state.row))):
        return True
    sealed = [name for name, kinds in store.attempts(run_id).items() if layout.SEAL in kinds]
    return len(sealed) > 1 or bool(sealed and not state.row)


def _needed_to_finish(store: Store, manifest: Row, states: dict[str, RunState]) -> set[str]:
    """The runs that still lack a snapshot's scores or measures, and those from which an unfinished run can go on."""
    if manifest.get("imported"):
        return set()
    needed, unfinished = set(), {}
    for entry in manifest["runs"]:
        state = states[entry["run_id"]]
        if not state.row or state.lacks_weights:
            unfinished[entry["run_id"]] = Run(RunConfig.from_settings(entry["settings"]), entry["group"], ())
        elif _lacks_values_at_snapshots(entry, state):
            needed.add(entry["run_id"])
    if unfinished and states.keys() - unfinished.keys():
        from gensweep.orchestrator.jobs.origins import with_origins  # it loads torch

        seen = states | {run_id: states[run_id].to_train_again() for run_id in unfinished}
        planned, _ = with_origins(store, list(unfinished.values()), seen, manifest["runs"])
        needed |= {origin.config.run_id for run in planned for origin in run.origins}
    return needed


def _lacks_values_at_snapshots(entry: Row, state: RunState) -> bool:
    lacking = lacking_of(entry, state)
    return any("@" in name for name in lacking.measures) or not state.snapshots.keys() >= set(lacking.snapshots)


def _is_behind_a_link(store: Store, path: str) -> bool:
    """Such a file may be another store's, or no store's."""
    if not store.is_local:
        return False
    folder = os.path.dirname(path)
    root = os.path.realpath(store.location_of(""))
    return os.path.realpath(store.location_of(folder)) != os.path.normpath(os.path.join(root, folder))

"""A run that several stores have, as one result. No value ever stands beside the gap of another training."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gensweep.errors import InputError
from gensweep.format.joining.records import Records, check_images
from gensweep.format.layout import SCORES

Row = dict[str, Any]
JOINED_ROW_BY_ROW = ("measures", "snapshots", "snapshot_measures")


class Copy(NamedTuple):
    """One store's result of a run."""

    store: Records
    row: Row  # in `runs`
    losses: Sequence[float]  # empty if it has no curve that can be read
    rows: Mapping[str, list[Row]]  # in those of JOINED_ROW_BY_ROW that can be read
    is_merged_into: bool = False  # it is the destination's own
    is_only_sealed: bool = False  # its file in `runs` is lost, so no report sees it


class Joined(NamedTuple):
    row: Row
    rows: dict[str, list[Row]]
    kept: list[Copy]  # the first copy, and the others of the same training
    left_out: list[Copy]  # those of other trainings
    disputed: set[str]  # the measures of which the kept copies have different values


def join_result(copies: Sequence[Copy]) -> Joined:
    """The first copy stands. Others of the same training add what it lacks, and a value takes the place of a null."""
    copies = sorted(copies, key=_precedence)
    kept = [copies[0]]
    left_out: list[Copy] = []
    for copy in copies[1:]:
        (kept if all(_is_same_training(copy, each) for each in kept) else left_out).append(copy)
    row, rows, disputed = dict(kept[0].row), {}, set()
    for data_set in JOINED_ROW_BY_ROW:
        if any(data_set in copy.rows for copy in kept):
            rows[data_set], differing = _join_rows(data_set, kept)
            disputed |= differing
    if len(kept) > 1 and rows.get("measures") != kept[0].rows.get("measures"):
        notes = dict.fromkeys(line for copy in kept for line in (copy.row.get("note") or "").splitlines())
        row["measure_seconds"] = math.fsum(value.get("seconds") or 0 for value in rows["measures"])
        row["note"] = "\n".join(notes) or None
    return Joined(row, rows, kept, left_out, disputed)


def _precedence(copy: Copy) -> tuple[bool, ...]:
    """A merge replaces no result. An earlier sweep's gives way to a last sweep's, as it may have lost its weights."""
    return not copy.is_merged_into, copy.is_only_sealed, copy.row["run_id"] not in copy.store.listed


def _is_same_training(one: Copy, other: Copy) -> bool:
    """Whether every loss is the same to the last bit. An imported run's id is a hash of its very weights."""
    columns = ("state", "epochs", *(SCORES if one.row.get("epochs") is not None else ()))
    pairs = [(one.row.get(name), other.row.get(name)) for name in columns]
    return all(_are_equal(*pair) for pair in (*pairs, *zip(one.losses, other.losses, strict=False)))


def _are_equal(one: object, other: object) -> bool:
    return one == other or (_is_null(one) and _is_null(other))


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _join_rows(data_set: str, kept: Sequence[Copy]) -> tuple[list[Row], set[str]]:
    joined: dict[tuple[object, ...], Row] = {}
    removed: set[str] = set()
    disputed = set()
    for copy in kept:
        # What an earlier store has dropped or redone does not come back from one that has not.
        unwanted = removed.difference(copy.store.removed)
        removed.update(copy.store.removed)
        for row in copy.rows.get(data_set, []):
            if row.get("measure") in unwanted:
                continue
            key = (row.get("measure"), str(row.get("settings")), row.get("milestone") or row.get("epoch"))
            first = joined.setdefault(key, row)
            if _is_null(row.get("value")):
                continue
            if _is_null(first["value"]):
                joined[key] = row
            elif first["value"] != row["value"]:
                disputed.add(row["measure"])
    label = {} if data_set == "measures" else {"attempt": kept[0].row.get("attempt")}
    return [row | label for row in joined.values()], disputed


def check_results(stores: Sequence[Records], results: Sequence[Mapping[str, Row]]) -> None:
    """`results` are each store's rows in `runs`, by run id."""
    rows = [(store.store, row) for store, found in zip(stores, results, strict=True) for row in found.values()]
    check_images((store, row["dataset"], row["fingerprint"]) for store, row in rows if row.get("fingerprint"))
    # The same checkpoint gets another id when its row in an import's manifest changes.
    first: dict[tuple[object, ...], tuple[str, set[str]]] = {}
    for store, found in zip(stores, results, strict=True):
        networks = defaultdict(set)
        for run in store.manifest["runs"]:
            if run.get("checkpoint") and (row := found.get(run["run_id"], {})).get("test_loss") is not None:
                networks[run["group"], run["checkpoint"], row["train_loss"], row["test_loss"]].add(run["run_id"])
        for network, run_ids in networks.items():
            other, known = first.setdefault(network, (store.store, run_ids))
            if not (run_ids <= known or known <= run_ids):
                raise InputError(
                    f"{other} and {store.store} have the network {network[1]} with different settings, so it would "
                    "count twice; import it into both with the same row, or merge into a new store."
                )


class Overlap:
    """What became of the runs that several stores have, for telling the user."""

    def __init__(self) -> None:
        self._same, self._disputed = 0, set[str]()
        self._retrained: dict[tuple[str, str], list[str]] = defaultdict(list)  # by the store kept and the one left out

    def add(self, joined: Joined) -> None:
        self._same += sum(not copy.is_merged_into for copy in joined.kept) > 1
        self._disputed |= joined.disputed
        for copy in joined.left_out:
            self._retrained[joined.kept[0].store.store, copy.store.store].append(joined.row["run_id"])

    def notes(self) -> Iterator[str]:
        if self._same:
            yield (
                f"In several stores, with the same training: {_runs(self._same)}. Each counts once, with the measures "
                "and snapshots of all."
            )
        if self._disputed:
            yield (
                f"For the same training the stores have different values of {_few(self._disputed, 8)}, as another "
                "device or a --redo can give; the first store's are kept."
            )
        for (kept, left_out), run_ids in self._retrained.items():
            yield (
                f"In both {kept} and {left_out}, with different losses, as another device or count of threads gives: "
                f"{_runs(len(run_ids))} ({_few(run_ids, 3)}). Each counts once, as {kept} has it, and with none of "
                f"the measures of {left_out}."
            )


def _runs(count: int) -> str:
    return f"{count:,} run{'' if count == 1 else 's'}"


def _few(names: Collection[str], limit: int) -> str:
    return ", ".join(sorted(names)[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")

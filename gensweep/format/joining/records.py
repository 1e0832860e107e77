"""The JSON files of several stores as those of one, and the reasons to refuse."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

from gensweep.errors import InputError
from gensweep.format.joining.axes import added_axes
from gensweep.format.snapshots import FINAL

Row = dict[str, Any]
_APART = "keep these stores apart"


@dataclass(frozen=True, eq=False)
class Records:
    """What a store says of itself."""

    store: str  # its name in messages
    manifest: Row
    digests: Row  # the digest under which it knows each plugin, by the plugin's own
    traits: Row  # by digest
    named: dict[str, dict[str, int]]  # for each of the user's measures, the turn at which each digest was last named
    removed: list[str]  # the measures ever dropped or redone

    @cached_property
    def listed(self) -> set[str]:
        """The runs of its last sweep."""
        return {run["run_id"] for run in self.manifest["runs"]}


def join_records(stores: Sequence[Records]) -> tuple[Records, list[str]]:
    """The records of the joined store, and notes. Joining these with the same stores again changes nothing."""
    _check_kind(stores)
    check_images((each.store, name, found) for each in stores for name, found in each.manifest["fingerprints"].items())
    digests = _join_digests(stores)
    manifests = _with_one_name_a_plugin([each.manifest for each in stores])
    axes, notes = _join_axes(manifests)
    manifest = _first_wins(manifests) | {
        "name": " + ".join(dict.fromkeys(name for each in manifests for name in str(each["name"]).split(" + "))),
        "axes": axes,
        "runs": _join_entries(manifests),
    }
    measures = dict.fromkeys(measure for each in stores for measure in each.named)
    joined = Records(
        ", ".join(each.store for each in stores),
        manifest,
        digests,
        {digest: traits for each in reversed(stores) for digest, traits in each.traits.items()},
        {
            measure: _join_turns([each.named[measure] for each in stores if each.named.get(measure)])
            for measure in measures
        },
        sorted({measure for each in stores for measure in each.removed}),
    )
    return joined, notes


def check_images(found: Iterable[tuple[str, str, str]]) -> None:
    """Each is a store, a data set and its fingerprint there."""
    first: dict[str, tuple[str, str]] = {}
    for store, dataset, fingerprint in found:
        # A user's data set is known by its code and settings, whatever its file is called.
        key = dataset.partition("[")[2] if "[code=" in dataset or ",code=" in dataset else dataset
        other, known = first.setdefault(key, (store, fingerprint))
        if known != fingerprint and other != store:
            raise InputError(
                f"{other} and {store} hold runs on different {dataset} images (fingerprints {known} and "
                f"{fingerprint}), which cannot be ranked together; {_APART}."
            )


def _check_kind(stores: Sequence[Records]) -> None:
    kinds = {bool(each.manifest.get("imported")): each.store for each in stores}
    if len(kinds) > 1:
        raise InputError(
            f"{kinds[True]} holds imported networks and {kinds[False]} a sweep's runs, and a store holds one kind; "
            f"{_APART}."
        )


def _join_digests(stores: Sequence[Records]) -> Row:
    """Run ids hold digests. So under two digests one run would count twice, and under one two runs would be mixed."""
    for one, other in permutations(stores, 2):
        both = one.digests | other.digests
        if not one.digests.items() <= both.items() or len(set(both.values())) < len(both):
            raise InputError(
                f"{one.store} and {other.store} know your own code under different digests, as when only one of them "
                f"was begun by gensweep 0.1.0, so their run ids do not mean the same; {_APART}."
            )
    joined = {own: digest for each in stores for own, digest in each.digests.items()}
    for one, other in permutations(stores, 2):
        recorded = {name for name, digest in _plugins(other.manifest) if digest in other.digests.values()}
        for name, digest in sorted(_plugins(one.manifest)):
            if name in recorded and digest not in joined.values():
                raise InputError(
                    f"{one.store} has {name} under a digest of gensweep 0.1.0, and {other.store} under another, which "
                    f"may be of the same code; launch the sweep of {one.store} once more, which records its code."
                )
    return joined


def _plugins(manifest: Row) -> set[tuple[str, str]]:
    return {(run["settings"][slot], digest) for run in manifest["runs"] for slot, digest in _slots(run["settings"])}


def _slots(settings: Row) -> Iterator[tuple[str, str]]:
    """Those that hold the user's code, each with its digest."""
    for key, digest in settings.items():
        if key.endswith(".code") and (slot := key.removesuffix(".code")) in settings:
            yield slot, digest


def _with_one_name_a_plugin(manifests: list[Row]) -> list[Row]:
    """The same code in a file of another name is no other value of its setting."""
    names: dict[tuple[str, str], str] = {}

    def renamed(run: Row) -> Row:
        settings = run["settings"]
        first = {slot: names.setdefault((slot, digest), settings[slot]) for slot, digest in _slots(settings)}
        return run | {"settings": settings | first}

    return [manifest | {"runs": list(map(renamed, manifest["runs"]))} for manifest in manifests]


def _first_wins(values: Sequence[Any]) -> Any:
    """Objects are joined key by key."""
    if not all(isinstance(value, dict) for value in values):
        return next((value for value in values if value is not None), None)
    keys = dict.fromkeys(key for value in values for key in value)
    return {key: _first_wins([value[key] for value in values if key in value]) for key in keys}


def _join_entries(manifests: Sequence[Row]) -> list[Row]:
    """A run stands once in a group, and is to have all that any store lists for it."""
    entries: dict[tuple[str, str], Row] = {}
    for run in (run for manifest in manifests for run in manifest["runs"]):
        first = entries.get((run["group"], run["run_id"]), run)
        entries[run["group"], run["run_id"]] = first | {
            key: list(dict.fromkeys([*first.get(key, default), *run.get(key, default)]))
            for key, default in (("measures", []), ("snapshots", []), ("measure_at", [FINAL]))
            if key in first or key in run
        }
    return list(entries.values())


def _join_axes(manifests: Sequence[Row]) -> tuple[dict[str, list[str]], list[str]]:
    parts: dict[str, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))  # by group and store
    for number, manifest in enumerate(manifests):
        for run in manifest["runs"]:
            parts[run["group"]][number].append(run["settings"])
    axes, notes = {}, []
    for group, by_store in parts.items():
        axes[group] = list(dict.fromkeys(axis for each in manifests for axis in each["axes"].get(group, [])))
        if len(by_store) == 1:
            continue
        axes[group] += added_axes(list(by_store.values()), axes[group], bool(manifests[0].get("imported")))
        settings = {name for part in by_store.values() for run in part for name in run}
        common = settings.intersection(*(manifests[number]["axes"].get(group, []) for number in by_store))
        if new := [axis for axis in axes[group] if axis in settings - common]:
            notes.append(
                f"Group {group!r} is in several stores, and is scored as one. Settings that were not axes in all of "
                f"them, and are now: {', '.join(new)}."
            )
    return axes, notes


def _join_turns(histories: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """A store's newest version of a measure stays so, unless another store has gone on from it.

    Turns of different stores cannot be compared. So several versions may be the newest, each with a column of its own.
    """
    newest = [{digest for digest, turn in turns.items() if turn == max(turns.values())} for turns in histories]
    older = {digest for turns, last in zip(histories, newest, strict=True) for digest in turns.keys() - last}
    current = set().union(*newest) - older or set().union(*newest[:1])
    earlier = {
        digest: max(turns.get(digest, 0) for turns in histories) for digest in sorted(set().union(*histories) - current)
    }
    return earlier | dict.fromkeys(sorted(current), max(earlier.values(), default=0) + 1)

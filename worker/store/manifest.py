"""store.json: the format, the runs last launched or imported, their data's fingerprints, and their plugins' digests."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from gensweep.errors import InputError
from gensweep.format import layout
from gensweep.worker.config import Run
from gensweep.worker.plugins import Plugin
from gensweep.worker.store.store import Damaged, Row, Store, is_imported, parse_object, parse_rows


def read_manifest(store: Store) -> Row | None:
    """None if the store is new. A damaged store.json raises Damaged."""
    with suppress(Damaged):  # the usual case, in which a large file is parsed only once
        if (manifest := store.load(layout.MANIFEST, _parse_manifest)) is None or manifest["format"] == layout.FORMAT:
            return manifest
    unchecked = store.load(layout.MANIFEST, lambda content: {**json.loads(content)})  # a newer format may differ
    if unchecked is None:
        return None
    if not isinstance(unchecked.get("format"), int) and not store.exists(layout.ATTEMPTS):
        raise InputError(f"{store.location_of(layout.MANIFEST)} was not written by gensweep; choose another --store.")
    if isinstance(unchecked.get("format"), int) and unchecked["format"] > layout.FORMAT:
        raise InputError(
            f"{store.location} has format {unchecked['format']}, and this gensweep reads formats up to "
            f"{layout.FORMAT}; upgrade gensweep."
        )
    return store.load(layout.MANIFEST, _parse_manifest)


def _parse_manifest(content: bytes) -> Row:
    """Its form is checked too, since one from before there were checksums has nothing else to go by."""
    manifest = parse_object(content)
    if not (
        manifest.keys() >= {"format", "name", "axes", "runs", "fingerprints"}
        and all(run.keys() >= {"run_id", "group", "settings"} for run in manifest["runs"])
    ):
        raise ValueError("keys are missing")
    return manifest


def require_manifest(store: Store) -> Row:
    try:
        manifest = read_manifest(store)
    except Damaged as error:
        raise InputError(f"{store.location_of(layout.MANIFEST)} {layout.DAMAGED_MANIFEST}") from error
    if manifest is None:
        raise InputError(f"{store.location} is not a store: it has no {layout.MANIFEST}; give a launch's --store.")
    return manifest


def check_kind(store: Store, imported: bool) -> None:
    """A store holds a sweep's runs or imported ones. store.json lists one kind, and would orphan the other."""
    if _holds_imported(store) not in (None, imported):
        held = "a sweep's runs" if imported else "imported runs, which only `import` and `measure` add to"
        raise InputError(f"{store.location} holds {held}; choose another --store.")


def _holds_imported(store: Store) -> bool | None:
    """None if it holds no runs. Where store.json is lost or damaged, a result tells."""
    with suppress(Damaged):
        if manifest := read_manifest(store):
            return bool(manifest.get("imported"))
    for name in store.entries("runs"):
        with suppress(Damaged):
            if rows := store.load(f"runs/{name}", parse_rows):
                return is_imported(rows[0])
    return None


def check_fingerprints(store: Store, recorded: Iterable[tuple[str, str]], found: Mapping[str, str]) -> None:
    for dataset, fingerprint in recorded:
        if found.get(dataset, fingerprint) != fingerprint:
            raise InputError(
                f"{store.location} holds runs on other {dataset} images (fingerprint {fingerprint}, and these have "
                f"{found[dataset]}); give the --data that it was started with, or choose another --store."
            )


def read_digests(store: Store) -> dict[str, str]:
    """For each of the user's plugins so far, the digest under which the store knows it, by its own.

    store.json has a copy, because without them an edit could pass for the code of an old run.
    """
    digests: dict[str, str] = {}
    for path in (layout.MANIFEST, layout.DIGESTS):
        with suppress(Damaged):
            digests |= store.load(path, _parse_digests) or {}
    return digests


def _parse_digests(content: bytes) -> dict[str, str]:
    return dict(parse_object(content).get("digests", {}))


def record_digests(store: Store, digests: Mapping[str, str]) -> None:
    known = read_digests(store)
    merged = known | dict(digests)
    if not known.items() <= merged.items() or len(set(merged.values())) < len(merged):
        raise InputError(f"Another launch has just used {store.location} with other code; run the command again.")
    if merged and merged != store.salvage(layout.DIGESTS, _parse_digests):
        store.write_json(layout.DIGESTS, {"digests": merged})


def record_traits(store: Store, plugins: Iterable[Plugin]) -> None:
    """What the user's measures declare now, by digest. It holds for the values that they gave earlier too."""
    known = store.salvage(layout.TRAITS, parse_object) or {}
    declared = known | {plugin.digest: plugin.traits and plugin.traits._asdict() for plugin in plugins}
    if (declared := {digest: traits for digest, traits in declared.items() if traits}) != known:
        store.write_json(layout.TRAITS, declared)


def record_newest(store: Store, plugins: Iterable[Plugin]) -> None:
    """Make these the newest versions of the user's measures. Each digest has the turn at which it was last named."""
    digests: dict[str, set[str]] = defaultdict(set)
    for plugin in plugins:
        if not plugin.slot:
            digests[plugin.function].add(plugin.digest)
    versions = store.salvage(layout.VERSIONS, parse_object) or {}
    named = dict(versions.get("named", {}))
    for measure, newest in digests.items():
        turns = named.get(measure, {})
        last = max(turns.values(), default=0)
        if newest != {digest for digest, turn in turns.items() if turn == last}:
            named[measure] = turns | dict.fromkeys(sorted(newest), last + 1)
    if named != versions.get("named", {}):
        store.write_json(layout.VERSIONS, versions | {"named": named})


def reusable(store: Store, values: Iterable[Row]) -> list[Row]:
    """Those that another run may take over: none of a measure that has ever been dropped or redone."""
    try:
        removed = (store.load(layout.VERSIONS, parse_object) or {}).get("removed", [])
    except Damaged:
        return []
    if any(name.startswith(layout.VERSIONS) for name in store.entries(layout.DAMAGED)):  # the list was lost with it
        return []
    return [row for row in values if row["measure"] not in removed]


def record_removed(store: Store, names: Iterable[str]) -> None:
    """So that no run takes these measures' values over from another, which may still have the old ones."""
    versions = store.salvage(layout.VERSIONS, parse_object) or {}
    store.write_json(layout.VERSIONS, versions | {"removed": sorted({*versions.get("removed", []), *names})})


def unlist_measures(store: Store, names: Mapping[str, set[str]]) -> None:
    """Take measures off these runs' entries, or the report would keep an empty column for each."""
    manifest = require_manifest(store)
    for run in manifest["runs"]:
        run["measures"] = [name for name in run.get("measures", []) if name not in names.get(run["run_id"], ())]
    store.write_json(layout.MANIFEST, manifest)


def write_manifest(
    store: Store,
    name: str,
    axes: Mapping[str, list[str]],
    runs: Iterable[Run],
    fingerprints: Mapping[str, str],
    data: str | None = None,
) -> None:
    listed = [
        {
            "run_id": run.run_id,
            "group": run.group,
            "settings": run.config.settings(),
            "measures": list(dict.fromkeys(request.name for request in run.measures)),
        }
        | ({"snapshots": run.snapshots, "measure_at": run.measure_at} if run.snapshots else {})
        for run in runs
    ]
    write_entries(store, name, axes, listed, fingerprints, data)


def write_entries(
    store: Store,
    name: str,
    axes: Mapping[str, list[str]],
    listed: list[Row],
    fingerprints: Mapping[str, str],
    data: str | None,
    imported: bool = False,
) -> None:
    earlier = store.salvage(layout.MANIFEST, _parse_manifest) or {}
    known = {**earlier.get("fingerprints", {}), **fingerprints}
    manifest = {"format": layout.FORMAT, "name": name, "axes": axes, "runs": listed, "fingerprints": known}
    if imported:
        manifest["imported"] = True
    if digests := read_digests(store):
        manifest["digests"] = digests
    path = None if "://" in (data or "") else data  # a URI may hold a key
    store.write_json(layout.MANIFEST, manifest | {"data": path})

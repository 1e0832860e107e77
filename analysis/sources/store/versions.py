"""Which versions of a store's measures are the newest, and so are scored."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from gensweep.analysis.sources.store.files import Record
from gensweep.analysis.sources.traits import built_in_versions
from gensweep.analysis.wording import counted, first_few
from gensweep.format.versions import CODE, VERSION, has_own_network


class Versions(NamedTuple):
    newest_code: dict[str, set[str]]  # for each of the user's measures, the digests to score
    notes: list[str]

    def is_newest(self, measure: str, settings: Record, others: Iterable[Record]) -> bool:
        """A built-in measure's values stand until a later version has been taken with the same settings."""
        if CODE in settings:
            return settings[CODE] in self.newest_code[measure]
        return not any(
            other.get(VERSION, 1) > settings.get(VERSION, 1)
            and all(other[key] == settings[key] for key in (other.keys() & settings.keys()) - {VERSION})
            for other in others
            if CODE not in other
        )


def find_versions(
    results: dict[str, Record], rows: dict[str, list[Record]], named: Mapping[str, Mapping[str, int]]
) -> Versions:
    """`rows` are each run's values at all times, and `named` is versions.json. Some rows get another version."""
    _join_equal_versions(results, rows)
    newest, notes = {}, list(_corrected_since(results, rows))
    valued = {(row["measure"], row["settings"].get(CODE)) for row in chain(*rows.values()) if row["value"] is not None}
    for measure, guessed in _order_of_rows(results, rows).items():
        recorded = named.get(measure, {})
        ranks = {digest: (recorded[digest],) for digest in recorded} | {
            digest: (0, *rank) for digest, rank in guessed.items() if digest not in recorded
        }
        usable = [digest for digest in guessed if (measure, digest) in valued] or list(guessed)
        latest = max(ranks[digest] for digest in usable)
        newest[measure] = {digest for digest in guessed if ranks[digest] == latest}
        if latest < max(ranks.values()):
            notes.append(
                f"The newest version of {measure} has no value for any run, so an earlier one is scored "
                f"({CODE}={', '.join(sorted(newest[measure]))})."
            )
    return Versions(newest, notes)


def _join_equal_versions(results: dict[str, Record], rows: dict[str, list[Record]]) -> None:
    """A correction for users' networks left the values of built-in ones as they were, so these count as corrected."""
    own = [run_id for run_id in rows if has_own_network(results[run_id]["settings"])]
    taken = {(row["measure"], _version(row)) for run_id in own for row in rows[run_id]}
    joined = {(name, usual): later for name, (usual, later) in built_in_versions().items() if (name, later) in taken}
    for run_id in rows.keys() - own if joined else ():
        for row in rows[run_id]:
            if (later := joined.get((row["measure"], _version(row)), 1)) > 1:
                row["settings"], row["written"] = row["settings"] | {VERSION: later}, f"{row['written']} {later}"


def _corrected_since(results: dict[str, Record], rows: dict[str, list[Record]]) -> Iterable[str]:
    stale: dict[str, set[str]] = defaultdict(set)
    for run_id, result in results.items():
        held: dict[str, int] = {}
        for measure, version in {(row["measure"], _version(row)) for row in rows[run_id]}:
            if version and measure in built_in_versions() and result["state"] != "diverged":
                held[measure] = max(version, held.get(measure, 1))
        for measure, version in held.items():
            usual, on_own_networks = built_in_versions()[measure]
            if version < (on_own_networks if has_own_network(result["settings"]) else usual):
                stale[measure].add(run_id)
    if stale:
        yield (
            f"Corrected since the values of {counted(len(set().union(*stale.values())), 'run')} were taken: "
            f"{first_few(sorted(stale), 8)}. The earlier values are scored until there are newer ones, and may be "
            "wrong; launch again, or `gensweep measure STORE NAME`, which takes them anew without training."
        )


def _version(row: Record) -> int:
    """0 for a user's measure."""
    return 0 if CODE in row["settings"] else row["settings"].get(VERSION, 1)


def _order_of_rows(results: dict[str, Record], rows: dict[str, list[Record]]) -> dict[str, dict[str, tuple[int, str]]]:
    """For each of the user's measures, a key by which its digests sort from old to new, going by the rows alone.

    A run's rows are in the order in which they were taken. Of digests that share no run, the later run's is the newer.
    """
    followed: Counter[tuple[str, str]] = Counter()
    ended: dict[tuple[str, str], str] = defaultdict(str)
    for run_id, each in rows.items():
        own = [(row["measure"], row["settings"][CODE]) for row in each if CODE in row["settings"]]
        last = dict(own)
        for measure, digest in set(own):
            followed[measure, digest] += digest != last[measure]
            ended[measure, digest] = max(ended[measure, digest], results[run_id].get("finished_at") or "")
    ranks: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    for (measure, digest), when in ended.items():
        ranks[measure][digest] = (-followed[measure, digest], when)
    return ranks

"""`gensweep merge`: join stores into one, and leave them as they are."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TypeVar
from urllib.parse import urlsplit

from rich.filesize import decimal
from rich.progress import track

from gensweep.errors import InputError
from gensweep.format import layout
from gensweep.format.joining.records import Records, join_records
from gensweep.format.joining.results import Overlap, check_results
from gensweep.orchestrator.merging.parts import Part, checked_archive, open_part
from gensweep.orchestrator.merging.writing import Outcome, RunMerger
from gensweep.orchestrator.view.wording import counted, plain_console
from gensweep.worker.store.lease import hold, holder, new_launch, stop_requested
from gensweep.worker.store.store import Row, Store, parse_object

T = TypeVar("T")
THREADS = 8  # each holds one file of weights in memory


@dataclass
class _Tally:
    results: Counter[str] = field(default_factory=Counter)  # "new", "extended" and "there"
    checkpoints: int = 0
    to_train_again: int = 0
    copied_bytes: int = 0
    overlap: Overlap = field(default_factory=Overlap)

    def add(self, outcome: Outcome) -> None:
        self.checkpoints += outcome.has_checkpoint
        self.to_train_again += outcome.must_train_again
        self.copied_bytes += outcome.copied_bytes
        if outcome.joined:
            self.results["new" if outcome.is_new else "extended" if outcome.has_changed else "there"] += 1
            self.overlap.add(outcome.joined)


def merge_stores(locations: Sequence[str], into: str, is_dry_run: bool) -> int:
    """Returns the exit status."""
    say, destination, launch = plain_console().print, Store(into), new_launch()
    sources = [open_part(Store(location), _name(location)) for location in locations]
    destination.require_bucket()
    for source in sources:
        _require_apart(source.store, destination)
    parts = _with_destination(sources, destination, into)
    join_records([part.records for part in parts])  # any refusal comes before anything is written
    check_results([part.records for part in parts], list(map(_result_rows, parts)))
    if not is_dry_run:
        destination.create()
    with nullcontext() if is_dry_run else hold(destination, launch):
        parts = _with_destination(sources, destination, into)  # a launch may have come and gone since
        joined, notes = join_records([part.records for part in parts])
        try:
            if not is_dry_run:
                _write_records(joined, destination)
            tally = _merge_runs(parts, destination, launch, is_dry_run)
            tally.copied_bytes += _copy_images(sources, joined.manifest, destination, is_dry_run)
        except KeyboardInterrupt:
            say("Stopped. The same command merges the rest.")
            return 130
    say(_headline(tally, _name(into), is_dry_run))
    for line in (*notes, *tally.overlap.notes(), *_cautions(tally, parts, joined.manifest)):
        say(line)
    if not is_dry_run:
        say(f"To report on them:\n  {shlex.join(['gensweep', 'report', into])}")
    return 0


def _name(location: str) -> str:
    """For messages: without a URI's credentials and options."""
    if "://" not in location:
        return location
    address = urlsplit(location)
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"


def _require_apart(source: Store, destination: Store) -> None:
    one, other = (
        PurePosixPath(os.path.realpath(store.location_of("")) if store.is_local else _name(store.location))
        for store in (source, destination)
    )
    if one == other:
        raise InputError(
            f"{destination.location} is both a source and the destination, and a merge never changes its sources; "
            "to add to that store, name it only after --into."
        )
    if one.is_relative_to(other) or other.is_relative_to(one):
        raise InputError(
            f"{source.location} and {destination.location} lie one inside the other; give --into a folder beside them."
        )


def _with_destination(sources: list[Part], destination: Store, into: str) -> list[Part]:
    """What the destination holds comes first, so a merge replaces no result."""
    if destination.exists(layout.MANIFEST):
        return [open_part(destination, _name(into), is_destination=True), *sources]
    if {name for name in destination.names("") if not name.startswith(".")} - {layout.LEASES, "lost+found"}:
        raise InputError(f"{destination.location} is neither empty nor a store; give --into a new folder.")
    return sources


def _result_rows(part: Part) -> dict[str, Row]:
    run_ids = sorted(part.run_ids())
    return {run_id: row for run_id, row in zip(run_ids, _in_threads(part.row, run_ids), strict=True) if row}


def _in_threads(function: Callable[[str], T], run_ids: Iterable[str]) -> Generator[T, None, None]:
    """Ctrl-C reaches only the caller, so the runs in hand are written to their end, and the rest are not begun."""
    with ThreadPoolExecutor(THREADS) as threads:
        yield from threads.map(function, run_ids)


def _write_records(joined: Records, destination: Store) -> None:
    """store.json first, so that a merge that is cut short leaves a store, whose other runs are pending."""
    digests = {"digests": joined.digests} if joined.digests else {}
    versions = {key: value for key, value in {"named": joined.named, "removed": joined.removed}.items() if value}
    files = {
        layout.MANIFEST: joined.manifest | digests,
        layout.DIGESTS: digests,
        layout.TRAITS: joined.traits,
        layout.VERSIONS: versions,
    }
    for path, content in files.items():
        if content and content != destination.salvage(path, parse_object):
            destination.write_json(path, content)
    for pattern in layout.WRITTEN:
        destination.delete_drafts(pattern)


def _merge_runs(parts: list[Part], destination: Store, launch: str, is_dry_run: bool) -> _Tally:
    def merge(run_id: str) -> Outcome:
        if not is_dry_run and stop_requested(destination, launch):
            raise KeyboardInterrupt
        return RunMerger(run_id, parts, destination, launch, is_dry_run).merge()

    run_ids = sorted({run_id for part in parts if not part.is_destination for run_id in part.run_ids()})
    tally, console = _Tally(), plain_console()
    with closing(_in_threads(merge, run_ids)) as outcomes:
        hidden = not console.is_terminal
        for outcome in track(outcomes, "Merging", len(run_ids), console=console, transient=True, disable=hidden):
            tally.add(outcome)
    for part in parts:
        part.require_presence()
    return tally


def _copy_images(sources: list[Part], manifest: Row, destination: Store, is_dry_run: bool) -> int:
    """The data sets that a cluster's nodes take from the store. Returns their bytes."""
    copied = {}
    for dataset, fingerprint in manifest["fingerprints"].items():
        archive, record = layout.images_file(dataset), layout.images_record(dataset)
        if not re.fullmatch(r"\w+", dataset) or destination.exists(record):
            continue
        for part in sources:
            is_right = (part.whole(record, parse_object) or {}).get("fingerprint") == fingerprint
            if is_right and (content := part.whole(archive, checked_archive)):
                copied[dataset] = len(content)
                if not is_dry_run:
                    destination.write(archive, content)
                    destination.write_json(record, {"fingerprint": fingerprint})
                break
    return sum(copied.values())


def _headline(tally: _Tally, into: str, is_dry_run: bool) -> str:
    results = tally.results
    counts = [f"{results['new']:,} new"]
    if results["extended"]:
        counts.append(f"{results['extended']:,} with more measures or weights than it had")
    if results["there"]:
        counts.append(f"{results['there']:,} there already")
    verb, copied = ("Would merge", "to copy") if is_dry_run else ("Merged", "copied")
    return (
        f"{verb} {counted(results.total(), 'finished run')} into {into}: {', '.join(counts)}. "
        f"Weights, checkpoints and images {copied}: {decimal(tally.copied_bytes)}."
    )


def _cautions(tally: _Tally, parts: list[Part], manifest: Row) -> Iterator[str]:
    if tally.checkpoints:
        yield f"Unfinished, with the furthest checkpoint of any store: {counted(tally.checkpoints, 'run')}."
    if tally.to_train_again:
        remedy = "importing again brings them back" if manifest.get("imported") else "a launch would train them again"
        yield (
            f"Warning: weights or a curve are missing for {counted(tally.to_train_again, 'finished run')}. They can be "
            f"reported, but not measured, and {remedy}. Unless `clean` removed those files, a source may be a copy "
            "from `fetch`; then merge its store too."
        )
    for part in parts:
        name = part.records.store
        if damaged := sorted(part.damaged):
            more = f" and {len(damaged) - 5} more" if len(damaged) > 5 else ""
            yield (
                f"Warning: damaged in {name}: {', '.join(damaged[:5])}{more}. What they held comes from the sealed "
                "result or another store, if either has it."
            )
        if not part.is_destination and holder(part.store):
            yield f"A launch is still using {name}; merge again when it has ended, which adds the rest."
    if len({part.records.manifest.get("data") for part in parts}) > 1:
        yield f"The stores were launched with different --data. Unless you give it, `measure` takes {manifest['data']}."

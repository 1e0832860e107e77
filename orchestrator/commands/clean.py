"""`gensweep clean`: show what a store no longer needs, ask, and remove it."""

import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath

from rich.filesize import decimal
from rich.table import Column, Table

from gensweep.errors import InputError, StoreError
from gensweep.format import layout
from gensweep.orchestrator.commands.removable import File, Kind, Removable, find_removable
from gensweep.orchestrator.view.wording import counted, plain_console
from gensweep.worker.store.lease import hold, holder, new_launch
from gensweep.worker.store.manifest import require_manifest
from gensweep.worker.store.store import Row, Store


def clean_store(location: str, flags: Collection[str], is_dry_run: bool, is_confirmed: bool) -> None:
    """`flags` are those of `Kind` that were given."""
    store, console = Store(location), plain_console()
    require_manifest(store)
    with ExitStack() as stack:
        is_held = not is_dry_run and _try_to_hold(store, stack)  # also while it asks, so that the answer still fits
        manifest = require_manifest(store)
        found = find_removable(store, manifest, flags)
        chosen = {kind: files for kind, files in found.files.items() if not kind.flag or kind.flag in flags}
        if found.files:
            console.print(_table(found, chosen.keys()), soft_wrap=False)
        for line in (*_consequences(chosen, manifest), *_remarks(found)):
            console.print(line)
        if is_dry_run and holder(store):
            console.print("A launch is using this store, so this may change, and `clean` refuses until it has ended.")
        files = [file for each in chosen.values() for file in each]
        amount = f"{counted(len(files), 'file')} ({decimal(sum(file.size for file in files))})"
        if not files:
            console.print(f"Nothing to remove from {store.location}{' without such a flag' if found.files else ''}.")
        elif is_dry_run:
            console.print(f"Would remove {amount} from {store.location}.")
        elif is_confirmed or _ask(f"Remove {amount} from {store.location} for good?"):
            while files and not (is_held or _try_to_hold(store, stack)):
                _remove(store, [files.pop(0)])
            _remove(store, files)
            console.print(f"Removed {amount}. Every result is still there.")
        else:
            console.print("Nothing was removed.")


def _try_to_hold(store: Store, stack: ExitStack) -> bool:
    """A full disk has no room for a lease, ours or a new launch's. So it is taken as soon as there is some."""
    try:
        stack.enter_context(hold(store, new_launch()))
    except StoreError:
        if lease := holder(store):
            raise lease.refusal(store) from None
        return False
    return True


def _table(found: Removable, chosen: Collection[Kind]) -> Table:
    numbers = (Column(heading, justify="right") for heading in ("runs", "files", "size"))
    table = Table("what", *numbers, "removed", box=None, pad_edge=False)
    for kind, files in found.files.items():
        runs, size = len(_runs(files)), decimal(sum(file.size for file in files))
        verdict = "yes" if kind in chosen else f"with {kind.flag}"
        table.add_row(kind.words, f"{runs:,}" if runs else "", f"{len(files):,}", size, verdict)
    return table


def _runs(files: list[File]) -> set[str]:
    return {file.run_id for file in files if file.run_id}


def _consequences(chosen: dict[Kind, list[File]], manifest: Row) -> Iterator[str]:
    """What can no longer be done, or only by training again."""
    for kind, files in chosen.items():
        runs = counted(len(_runs(files)), "run")
        match kind:
            case Kind.OLD_WEIGHTS if manifest.get("imported"):
                yield f"{runs} of earlier imports can then be reported, but not loaded until they are imported again."
            case Kind.OLD_WEIGHTS:
                yield (
                    f"{runs} of earlier sweeps can then be reported, but not loaded or gone on from. A launch that "
                    "names them would train them again from the start."
                )
            case Kind.OLD_CHECKPOINTS:
                yield f"{runs} that earlier sweeps left unfinished would start over."
            case Kind.SNAPSHOTS:
                yield (
                    f"The values at snapshots stay. For any new one, {runs} would be trained again that far, which "
                    "works only on the same kind of device."
                )
                if named := _runs(files) & {run["run_id"] for run in manifest["runs"] if run.get("snapshots")}:
                    yield (
                        f"Warning: the last sweep names the snapshots of {counted(len(named), 'run')}. Its next "
                        "launch would train them again, unless you take `snapshots` and `measure_at` out of it."
                    )
            case Kind.OPTIMIZER:
                yield f"With more epochs or another milestone, {runs} may then start over, and not go on."
            case Kind.IMAGES:
                yield "A machine that lacks those data sets must then download them."
            case Kind.SET_ASIDE:
                yield "The damaged files, and the values that were dropped, redone or replaced, are then gone for good."


def _remarks(found: Removable) -> Iterator[str]:
    if found.spared:
        yield f"Kept in any case: the files of {counted(len(found.spared), 'run')}, which the last sweep still needs."
    if found.linked:
        yield f"Kept in any case: {counted(found.linked, 'file')} in linked folders, which others may use."


def _ask(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        raise InputError("Nobody answered, so nothing was removed; give --yes to remove without asking.") from None


def _remove(store: Store, files: list[File]) -> None:
    # An image's record says that the store has the archive, so it goes first.
    paths = [file.path for file in files]
    for path in paths:
        if path.startswith(f"{layout.IMAGES}/"):
            store.delete(str(PurePosixPath(path).with_suffix(".json")))
    with ThreadPoolExecutor(1 if store.is_local else 32) as threads:
        list(threads.map(store.delete, paths))
    # The top folders stay: by `weights`, `fetch` knows a store that was trained into.
    folders = {folder for path in paths for folder in PurePosixPath(path).parents if len(folder.parts) > 1}
    for folder in sorted(folders, reverse=True) if store.is_local else ():
        with suppress(OSError):  # it is not empty
            os.rmdir(store.location_of(str(folder)))

"""Weights & Biases. Opening a run takes seconds, so a small file for each records what was sent."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.logged import CURVE, MEASURES
from gensweep.orchestrator.trackers.entries import Entry, digest_of

EXIT_CODES = {"failed": 1, "diverged": 1, "pending": 255}  # the last is W&B's for an interrupted run
# The machine, code and output that W&B would record are the follower's, and not a run's.
QUIET: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "save_code": False,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class Tracker:
    def __init__(self, sweep: str, store: Location) -> None:
        settings = wandb.setup().settings
        self._sweep, self._folder = sweep, Path(settings.wandb_dir)
        self._project = settings.project or "".join("_" if sign in "/\\#?%:" else sign for sign in sweep)[:128]
        self._is_offline = settings.mode in ("offline", "dryrun")
        target = digest_of([settings.mode, settings.base_url, settings.entity, self._project])
        self._records = self._folder / "gensweep" / target
        self._open: dict[str, wandb.Run] = {}
        self._digests: dict[str, str] = {}
        where = f"offline in {self._folder}" if self._is_offline else f"at {settings.base_url}"
        self.place = f"project {self._project!r}, {where}" if settings.mode != "disabled" else "disabled by WANDB_MODE"

    def update(self, entries: list[Entry], others: list[Entry]) -> Iterator[None]:
        """Offline, W&B cannot go on with a run. So there a run is written once it has a result, and whole."""
        for entry in entries:
            is_under_way = entry.run_id in self._open or (entry.has_begun and entry.state != "unreadable")
            is_due = entry.has_result if self._is_offline else is_under_way
            if is_due and self._digests.get(entry.run_id) != (digest := entry.digest):
                record = self._records / self._id(entry)
                if not record.exists() or record.read_text() != digest:
                    record.unlink(missing_ok=True)
                    yield from self._send(entry)
                    if entry.run_id not in self._open:
                        record.parent.mkdir(parents=True, exist_ok=True)
                        record.write_text(digest)
                self._digests[entry.run_id] = digest

    def _id(self, entry: Entry) -> str:
        """Two sweeps in one project may share a run's settings."""
        return f"{entry.run_id}-{digest_of([self._sweep, self._project])[:6]}"

    def _send(self, entry: Entry) -> Iterator[None]:
        run = self._open.pop(entry.run_id, None) or self._begin(entry)
        for epoch in range(max(1, run.step), len(entry.losses) + 1):  # a resumed run knows its next step
            run.log({CURVE: entry.losses[epoch - 1]}, step=epoch, commit=True)
            yield
        for name in list(run.summary.keys()):
            if name.startswith(MEASURES) and name not in entry.values:
                del run.summary[name]
        run.summary.update(entry.values | {"state": entry.state})
        if entry.state == "running":
            self._open[entry.run_id] = run
        else:
            run.finish(EXIT_CODES.get(entry.state, 0))
        yield

    def _begin(self, entry: Entry) -> wandb.Run:
        for earlier in self._folder.glob(f"offline-run-*-{self._id(entry)}") if self._is_offline else ():
            shutil.rmtree(earlier)
        return wandb.init(
            project=self._project,
            id=self._id(entry),
            name=entry.name,
            group=entry.listings[0].group,
            config=entry.settings | {"run_id": entry.run_id, "group": entry.groups},
            allow_val_change=True,
            resume=None if self._is_offline else "allow",
            reinit="finish_previous" if self._is_offline else "create_new",
            settings=wandb.Settings(**QUIET),
        )

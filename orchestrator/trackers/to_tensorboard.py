"""TensorBoard: a folder a run, to which each command adds a file with the points that it lacks."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from gensweep.analysis.sources.location import Location
from gensweep.analysis.sources.logged import CURVE, MEASURES
from gensweep.analysis.sources.source import STANDARD_ERROR
from gensweep.orchestrator.trackers.entries import Entry

EVENTS = "events.out.tfevents."
DIGEST = "gensweep.txt"  # of what a run's folder holds, which spares reading it
BY_EPOCH = "by_epoch/"
Series = dict[str, list[tuple[int, str]]]  # by tag, each step with its value; as text, in which NaN equals NaN


class Tracker:
    def __init__(self, sweep: str, store: Location) -> None:
        self._root = Path(store.path, "tensorboard") if store.is_local else Path.cwd() / "tensorboard" / _safe(sweep)
        self._file_name = f"{EVENTS}{time.time_ns()}"  # TensorBoard reads a folder's files in the order of their names
        self._unfinished: dict[str, Series] = {}
        self._digests: dict[str, str] = {}
        self.place = str(self._root)

    def update(self, entries: list[Entry], others: list[Entry]) -> Iterator[None]:
        folders = {folder.name.rpartition("-")[2]: folder for folder in self._root.glob("*")}
        for entry in entries:
            if (entry.losses or entry.has_result) and self._digests.get(entry.run_id) != (digest := entry.digest):
                folder = folders.get(entry.run_id, self._root / f"{_safe(entry.name)}-{entry.run_id}")
                if not (folder / DIGEST).exists() or (folder / DIGEST).read_text() != digest:
                    (folder / DIGEST).unlink(missing_ok=True)
                    yield from self._write(entry, folder)
                    (folder / DIGEST).write_text(digest)
                self._digests[entry.run_id] = digest

    def _write(self, entry: Entry, folder: Path) -> Iterator[None]:
        wanted, written = _series(entry), self._unfinished.pop(entry.run_id, defaultdict(list))
        for file in sorted(folder.glob(f"{EVENTS}*")) if not written else []:
            for event in LegacyEventFileLoader(str(file)).Load():
                for value in event.summary.value:
                    if value.HasField("simple_value"):
                        written[value.tag].append((event.step, _rounded(value.simple_value)))
                yield
        if _contradicts(written, wanted, entry.has_result):
            for file in folder.glob(f"{EVENTS}*"):
                file.unlink()
            written.clear()
        content, now = BytesIO(), time.time()
        records = RecordWriter(content)
        if not (folder / self._file_name).exists():
            records.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
        if not written:
            settings = hparams_pb({"group": entry.groups} | entry.settings, trial_id=entry.run_id)
            records.write(Event(wall_time=now, summary=settings).SerializeToString())
        for tag, points in wanted.items():
            for step, text in points[len(written[tag]) :]:
                summary = Summary(value=[Summary.Value(tag=tag, simple_value=float(text))])
                records.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())
                written[tag].append((step, text))
                yield
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / self._file_name).open("ab") as events:
            events.write(content.getvalue())
        if not entry.has_result:
            self._unfinished[entry.run_id] = written


def _series(entry: Entry) -> Series:
    """Final values stand at the last epoch, and those such as `margin@2` make a curve."""
    last = int(entry.values.get("epochs", 0))
    series: Series = defaultdict(list)
    series[CURVE] = [(epoch, _rounded(loss)) for epoch, loss in enumerate(entry.losses, 1)]
    for name, value in entry.values.items():
        if name.endswith(STANDARD_ERROR):
            continue
        if not (timed := re.fullmatch(r"(.+)@(\d+)", name)):
            series[name].append((last, _rounded(value)))
        elif int(timed[2]) < last:
            series[BY_EPOCH + timed[1].removeprefix(MEASURES)].append((int(timed[2]), _rounded(value)))
    return {tag: sorted(points) for tag, points in series.items()}


def _contradicts(written: Series, wanted: Series, has_result: bool) -> bool:
    """Whether adding points cannot make it right. Points beyond an unfinished run's last may yet come out equal."""
    for tag, points in written.items():
        should = wanted.get(tag, [])
        shared = len(points) if has_result or tag != CURVE else min(len(points), len(should))
        if points[:shared] != should[:shared]:
            return True
    return False


def _rounded(value: float) -> str:
    """TensorBoard keeps float32."""
    with np.errstate(over="ignore"):
        return repr(float(np.float32(value)))


def _safe(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", text).encode()[:200].decode(errors="ignore").lstrip(".")

"""Run a real command, and read the time left from its live view."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scripts.benchmark.time_left.scores import Look

SUMMARY = re.compile(
    r"([\d,]+) of [\d,]+ runs? (?:done|measured), \d+ running, \d+ failed(?:; (?:about|up to) ([\d,.]+) (\w+) left)?"
)
UNITS = {"s": 1, "min": 60, "h": 3600, "days": 86400}


def watch(words: Sequence[str]) -> Iterator[tuple[float, str]]:
    """Each line that `gensweep` prints, and when."""
    environment = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "200"}  # rich then draws the view
    command = [sys.executable, "-m", "gensweep", *words]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        yield from ((time.monotonic(), line) for line in process.stdout or ())
    if process.returncode:
        sys.exit(process.returncode)


def looks_in(lines: Iterable[tuple[float, str]]) -> list[Look]:
    """The truth is the time until the view shows the last run done; the report comes after that."""
    shown = [(now, *_read(found)) for now, line in lines if (found := SUMMARY.search(line))]
    if not shown:
        return []
    (start, done_before, _), total = shown[0], max(done for _, done, _ in shown)
    end = min(now for now, done, _ in shown if done == total)
    return [
        Look((done - done_before) / (total - done_before), (now - start) / (end - start), seconds / (end - now))
        for now, done, seconds in shown
        if now < end
    ]


def _read(summary: re.Match[str]) -> tuple[int, float]:
    """The runs done, and the seconds left."""
    done, amount, unit = (group and group.replace(",", "") for group in summary.groups())
    return int(done), float(amount) * UNITS[unit] if amount else np.nan

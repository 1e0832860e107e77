"""The live view: redrawn in place on a terminal, plain lines elsewhere."""

import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from gensweep.errors import StoreError
from gensweep.orchestrator.view.progress import Progress

REFRESH_SECONDS, PLAIN_SECONDS = 1.0, 30.0


class LiveView:
    def __init__(self, progress: Progress, console: Console) -> None:
        self.progress, self.console = progress, console
        self._live = Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else None
        self._due, self._printed_at = 0.0, time.monotonic()
        self._trouble: str | None = None

    def __enter__(self) -> "LiveView":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.update(now=True)
        if self._live:
            self._live.stop()

    def update(self, now: bool = False) -> None:
        if not now and (started := time.monotonic()) < self._due:
            return
        started = time.monotonic()
        self._print_news()
        lines = [self.progress.summary(), *self.progress.running_lines()]
        if self._live:
            total = len(self.progress.job.runs)
            bar = ProgressBar(total, total - len(self.progress.unfinished), width=min(60, self.console.width))
            self._live.update(Group(bar, Text(), *(Text(line, no_wrap=True) for line in lines)), refresh=True)
        elif started - self._printed_at >= PLAIN_SECONDS:
            self._printed_at = started
            self.console.print("\n".join(lines))
        # A large or distant store is read less often, so that watching never takes much from the runs.
        self._due = started + max(REFRESH_SECONDS, 20 * (time.monotonic() - started))

    def _print_news(self) -> None:
        try:
            news, self._trouble = self.progress.refresh(), None
        except StoreError as error:
            news, self._trouble = [] if self._trouble else [f"Warning: {error}"], str(error)
        for line in news:
            self.console.print(line)

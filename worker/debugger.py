"""Quitting the debugger raises an error in the user's code, which must not pass for a fault of that code."""

import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager


def is_quit(error: BaseException | None) -> bool:
    """Also when it was wrapped on its way up. From Python 3.14 on, pdb calls `sys.exit` instead."""
    if error is None:
        return False
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_exit_of_pdb = isinstance(error, SystemExit) and "pdb" in modules
    return isinstance(error, BdbQuit) or is_exit_of_pdb or is_quit(error.__cause__)


@contextmanager
def quit_as_interrupt() -> Iterator[None]:
    """Make it end the command as Ctrl-C does."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_quit(error):
            raise KeyboardInterrupt from error
        raise

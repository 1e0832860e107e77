"""An error in a plugin, reported with its name and the user's line."""

from collections.abc import Iterator
from contextlib import contextmanager

from gensweep.errors import InputError
from gensweep.worker.debugger import is_quit
from gensweep.worker.memory import is_out_of_memory
from gensweep.worker.tracebacks import describe_error


@contextmanager
def blaming(slot: str, name: str | None) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) or is_out_of_memory(error) or is_quit(error):
            raise
        raise InputError(f"The {slot} {name} raised {describe_error(error)}; mend it.") from error

"""Errors whose message is meant for the user: one sentence with the cause and the remedy."""

import traceback


class InputError(Exception):
    """The user asked for something that cannot be done as asked."""

    exit_status = 2


class StoreError(Exception):
    """The store cannot be read or written just now."""

    exit_status = 1


def describe_error(error: BaseException) -> str:
    """An error in the user's code, on one line, with the place where it was raised."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    theirs = [frame for frame in frames[1:] if "site-packages" not in frame.filename] or frames
    place = f", at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{place}"

"""Errors whose message is meant for the user: one sentence with the cause and the remedy."""


class InputError(Exception):
    """The user asked for something that cannot be done as asked."""

    exit_status = 2


class StoreError(Exception):
    """The store cannot be read or written just now."""

    exit_status = 1

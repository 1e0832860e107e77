"""The errors that a user may meet. Each message is one sentence, with the cause and the remedy."""


class InputError(Exception):
    """The user asked for something that cannot be done as asked."""

    exit_status = 2


class StoreError(Exception):
    """The store cannot be read or written just now."""

    exit_status = 1


class Undefined(Exception):
    """Raised by a measure that has no value for this network. The value is then null, and the message is its reason."""

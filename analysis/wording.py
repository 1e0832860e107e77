"""Pieces of the sentences that a report prints."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def first_few(items: Iterable[str], limit: int, separator: str = ", ") -> str:
    listed = list(items)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return separator.join(listed[:limit]) + rest


def listed(items: Iterable[str], limit: int = 4) -> str:
    """As one says it: "a, b and c", or "a, b, c and 5 more" past the limit."""
    names = list(items)
    if len(names) > limit:
        return first_few(names, limit - 1)
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0].rstrip(".")


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a name in a table cannot steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)

"""The checksum that a store's JSON and Parquet files carry in themselves, so that one write stores both.

It is the SHA-256 of the whole file with the checksum's own digits as zeros. Parquet's page checksums alone would
leave out the pages' headers and the footer.
"""

import hashlib

MARK = b"gensweep-sha256:"
DIGITS = 64
BLANK = MARK.decode() + "0" * DIGITS


def filled_in(content: bytes) -> bytes:
    """The file with the right digits after its last MARK."""
    before, _, rest = content.rpartition(MARK)
    digest = hashlib.sha256(before + BLANK.encode() + rest[DIGITS:]).hexdigest()
    return before + MARK + digest.encode() + rest[DIGITS:]


def verified(content: bytes) -> bytes:
    """A file from before there were checksums has no MARK, and passes."""
    if MARK in content and filled_in(content) != content:
        raise ValueError("the checksum does not match")
    return content

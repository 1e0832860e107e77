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
    place = content.rindex(MARK)
    return content[:place] + MARK + _digits(content, place) + content[place + len(BLANK) :]


def verified(content: bytes) -> bytes:
    """A file from before there were checksums has no MARK, and passes."""
    if (place := content.rfind(MARK)) >= 0 and not content.startswith(_digits(content, place), place + len(MARK)):
        raise ValueError("the checksum does not match")
    return content


def _digits(content: bytes, place: int) -> bytes:
    """`place` is where MARK begins."""
    digest = hashlib.sha256(memoryview(content)[:place])
    digest.update(BLANK.encode() + content[place + len(BLANK) :])
    return digest.hexdigest().encode()

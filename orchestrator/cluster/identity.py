"""Whether two machines have the same gensweep."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import gensweep

ROOT = Path(gensweep.__file__).parent


def code_here() -> dict[str, str]:
    files = [Path(folder, name) for folder, _, names in os.walk(ROOT, followlinks=True) for name in names]
    return {str(path.relative_to(ROOT)): _digest(path) for path in files if path.suffix == ".py" and path.is_file()}


def first_difference(other: Mapping[str, str]) -> str | None:
    """A file of `other` that is not the same here. Extra files are harmless, and `ray up` never removes any."""
    here = code_here()
    return next((name for name in sorted(other) if here.get(name) != other[name]), None)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]

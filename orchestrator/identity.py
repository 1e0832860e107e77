"""Whether two machines have the same gensweep."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def code_here() -> dict[str, str]:
    files = [path for package in ("analysis", "orchestrator", "worker") for path in (ROOT / package).rglob("*.py")]
    return {str(path.relative_to(ROOT)): _digest(path) for path in files if path.is_file()}


def first_difference(other: Mapping[str, str]) -> str | None:
    """A file of `other` that is not the same here. Extra files are harmless, and `ray up` never removes any."""
    here = code_here()
    return next((name for name in sorted(other) if here.get(name) != other[name]), None)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]

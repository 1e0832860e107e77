"""What to say when an install for analysis alone (docs/install.md) is asked to train or to measure."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from gensweep.errors import InputError

# The dependencies in pyproject.toml that such an install leaves out, by the names under which they are imported.
LEFT_OUT = ("torch", "ray", "torchvision", "filelock", "pydantic", "safetensors", "sklearn")


@contextmanager
def explain_missing_library() -> Iterator[None]:
    """Turn a failed import of one of those into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in LEFT_OUT:
            raise
        # A small library may fail first, but torch is the one that tells the user what kind of install this is.
        raise _missing(error.name if _is_installed("torch") else "torch") from None


def require_ray() -> None:
    """Only the driver's process imports Ray, and by then the command has changed the store."""
    if not _is_installed("ray"):
        raise _missing("ray")


def _is_installed(module: str) -> bool:
    spec = find_spec(module)
    return bool(spec and spec.origin)  # a folder of the user's that has this name has no origin


def _missing(module: str) -> InputError:
    return InputError(
        f"This needs {module}, which is not installed; to get the full install (about 6 GB), repeat the "
        "`pip install` of gensweep without `--no-deps`."
    )

"""Progress bars for the Python functions."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any


def progress_bar(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """A tqdm bar that shows in a notebook or a terminal, and keeps out of logs."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # without ipywidgets the bar is text, which will do
        from tqdm.auto import tqdm

    is_notebook = "ipykernel" in sys.modules
    return tqdm(items, leave=False, disable=False if is_notebook else None, **options)

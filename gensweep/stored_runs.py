"""`gensweep.load_run`. It imports torch only when it is called."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gensweep.errors import InputError
from gensweep.full_install import explain_missing_library

if TYPE_CHECKING:
    import torch

    from gensweep.worker.measures import TrainedRun


def load_run(
    store: str | os.PathLike[str],
    run_id: str,
    *,
    code: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    data: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
) -> TrainedRun:
    """Open one finished run of a store, a sweep's or an imported one, as a measure would be given it.

    The store is only read, so it may be read-only, or in use by a launch. The random generators and torch's TF32 and
    cuDNN switches are left as they were.

    Args:
        store: the store's folder or URI.
        run_id: the run's id, as in the column `run_id` of `gensweep.load(store)`.
        code: if the run has a network, data set or loss of your own: the file or module that has it, or a list of
            them. It must be as it was when the run was stored. No code is run that is not named here.
        data: the folder or URI that was given as --data. By default it is the last launch's or import's.
        device: where the networks and batches are. By default a GPU, if there is one.

    Returns:
        The run. `run.network()` is a new copy of the trained network, in evaluation mode, and `run.network("initial")`
        has the weights before training. `run.batches("train")` and `run.batches("test")` give (inputs, targets) as the
        network takes them, and `run.loss(outputs, targets)` one loss an example. `run.losses` are the epochs' training
        losses, and `run.settings` the hyper-parameters. What an imported run lacks raises `gensweep.Undefined`.

    Raises:
        InputError: if the store has no such run or lacks its weights, or the code or the data is not the run's.
    """
    with explain_missing_library():
        from gensweep.orchestrator.jobs.open_run import open_run

    places = list(code) if isinstance(code, Iterable) and not isinstance(code, str) else [code] if code else []
    if not all(isinstance(place, str | os.PathLike) for place in places):
        raise InputError('`code` takes the names of files or modules, as in code="parts.py".')
    folder = None if data is None else os.fspath(data)
    return open_run(os.fspath(store), run_id, [os.fspath(place) for place in places], folder, device)

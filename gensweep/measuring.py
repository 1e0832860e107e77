"""`gensweep.measure`. It imports torch only when it is called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gensweep.full_install import explain_missing_library

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor, nn


def measure(
    model: nn.Module,
    train: Any,
    names: str | Callable[..., Any] | Iterable[str | Callable[..., Any]],
    test: Any = None,
    loss: str | Callable[[Tensor, Tensor], Tensor] = "cross_entropy",
    initial: nn.Module | Mapping[str, Tensor] | None = None,
    losses: Iterable[float] | None = None,
    seed: int = 0,
    retrain: Callable[[nn.Module, int], object] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Take generalisation measures of a trained PyTorch model.

    Args:
        model: any module whose output is a tensor, or has `.logits`. Copies of it are measured, in evaluation mode and
            on its device, so it is left as it was.
        train: the training set: a pair (inputs, targets) of tensors or arrays, a Dataset or a DataLoader. Inputs are
            a tensor, or a dict of tensors that the model takes as keywords. Nothing is rescaled.
        names: built-in measures by name, glob or family (`gensweep measures` lists them), and functions of your own.
            Those are given the run, with `run.network()` and `run.batches()`, and return a number.
        test: the test set, in the same form, for the measures that compare the two sets.
        loss: "cross_entropy", "mse", or a function of (outputs, targets) that gives one loss an example.
        initial: the weights before training, as a state dict or a module.
        losses: each epoch's mean training loss.
        seed: of every random draw, also of a DataLoader that shuffles or augments, unless it has its own generator.
        retrain: for the measures that train again, which also need `initial`: a function of (network, seed) that trains
            the network in place as the model was trained, with a new optimiser, in an order that the seed decides.
            The generators of torch, numpy and Python are already seeded with it. Pruned weights are held at zero.
        **settings: the measures' settings, such as `noise_draws=20`; keyword arguments of your own functions; and
            `batch_size`, that of training.

    Returns:
        A table with a row a measure, indexed by its name: `value`, `standard_error` (of an estimate), `reason` (why
        the value is NaN, such as an argument that the measure needs) and `seconds`.

    Raises:
        gensweep.InputError: if an argument cannot be used. That is found before any measure is taken.

    Example:
        >>> table = gensweep.measure(model, (inputs, labels), ["margin", "*_sharpness"])
        >>> table.loc["margin", "value"]
    """
    with explain_missing_library():
        from gensweep.worker.library.table import measure_model

    return measure_model(model, train, names, test, loss, initial, losses, seed, retrain, settings)

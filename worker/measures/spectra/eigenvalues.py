"""Each layer's squared singular values: the eigenvalues of its smaller Gram matrix, in float64."""

import numpy as np
import torch
from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.inspection.copies import listed
from gensweep.worker.measures.sharing import shared
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.measures.weights.weight_layers import weight_layers

ROUNDING = 1e-12  # of the largest value. Rounding a matrix to float32 lifts its zeros to about 10⁻¹⁴
ROWS, COLUMNS = 64, 1024  # at a time


@shared
def layer_spectra(run: TrainedRun) -> dict[str, np.ndarray]:
    """By name, for the layers that are not all zero."""
    spectra = {name: squared_singular_values(layer.matrix) for name, layer in weight_layers(run).items()}
    zero = [name for name, values in spectra.items() if not len(values)]
    if len(zero) == len(spectra):
        raise Undefined("every layer's weights are zero")
    if zero:
        run.notes.add(f"the spectra leave out layers that are all zero: {listed(zero)}")
    return {name: values for name, values in spectra.items() if len(values)}


def squared_singular_values(matrix: Tensor) -> np.ndarray:
    """In rising order, without those that are zero but for rounding."""
    gram = _lower_gram(matrix if len(matrix) <= matrix.shape[1] else matrix.T).cpu()
    if not gram.diagonal().isfinite().all():
        raise Undefined("some weights are not finite")
    values = torch.linalg.eigvalsh(gram, UPLO="L").numpy()
    return values[values > ROUNDING * values.max(initial=0)]


def _lower_gram(matrix: Tensor) -> Tensor:
    """WWᵀ up to its diagonal, which is half the work."""
    gram = matrix.new_zeros(len(matrix), len(matrix), dtype=torch.float64)
    for columns in map(Tensor.double, matrix.split(COLUMNS, dim=1)):
        for start in range(0, len(matrix), ROWS):
            stop = start + ROWS
            gram[start:stop, :stop].addmm_(columns[start:stop], columns[:stop].T)
    return gram

"""The shape of each layer's spectrum."""

from gensweep.worker.measures.spectra import shapes  # noqa: F401

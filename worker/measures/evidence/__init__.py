"""The tangent kernel, and the marginal likelihood."""

from gensweep.worker.measures.evidence import tangent, prequential, laplace  # noqa: F401  # isort: skip

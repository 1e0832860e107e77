"""The curvature of the training loss at the final weights."""

from gensweep.worker.measures.curvature import hessian, rises  # noqa: F401

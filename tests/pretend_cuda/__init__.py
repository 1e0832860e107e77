"""A pretend GPU: its tensors say that they are on cuda:0, compute on the CPU, and refuse what CUDA refuses.

Tests use it through the `cuda` and `pretend_gpu` fixtures. docs/testing.md lists what it cannot see.
"""

from tests.pretend_cuda.install import pretend_cuda

__all__ = ["pretend_cuda"]

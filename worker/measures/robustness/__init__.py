"""What the network's answers withstand."""

from gensweep.worker.measures.robustness import mixup, kv_margin, prunability  # noqa: F401  # isort: skip

"""Sweep file -> runs. The format is described in docs/sweeps.md."""

from orchestrator.sweep.grid import Sweep
from orchestrator.sweep.loading import load_sweep
from orchestrator.sweep.selection import select

__all__ = ["Sweep", "load_sweep", "select"]

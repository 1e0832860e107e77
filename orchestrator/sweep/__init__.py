"""Sweep file -> runs. The format is described in docs/sweeps.md."""

from gensweep.orchestrator.sweep.grid import Sweep
from gensweep.orchestrator.sweep.loading import load_sweep
from gensweep.orchestrator.sweep.selection import select

__all__ = ["Sweep", "load_sweep", "select"]

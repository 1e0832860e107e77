"""--where: `grammar` reads a condition, `comparing` puts it to the cells, and `choice` applies it to a study."""

from gensweep.analysis.study.where.choice import choose_runs, with_others

__all__ = ["choose_runs", "with_others"]

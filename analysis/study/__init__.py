"""A source with the user's choices applied: the groups, and the runs and columns that count in each."""

from gensweep.analysis.study.building import make_study
from gensweep.analysis.study.schema import Group, Study

__all__ = ["Group", "Study", "make_study"]

"""A source with the user's choices applied: the groups, and the runs and columns that count in each."""

from gensweep.analysis.study.building import make_study
from gensweep.analysis.study.loss_gaps import describe_loss_gaps
from gensweep.analysis.study.schema import LOSS_GAP, Group, Study

__all__ = ["LOSS_GAP", "Group", "Study", "describe_loss_gaps", "make_study"]

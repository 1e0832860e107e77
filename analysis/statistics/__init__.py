"""Statistics, as pure functions on arrays with an entry a run."""

from gensweep.analysis.statistics.counts import UndefinedStatistic
from gensweep.analysis.statistics.kendall import kendall_tau
from gensweep.analysis.statistics.ncmi import ncmi, ncmi_as_published
from gensweep.analysis.statistics.ties import restore_ties

__all__ = ["UndefinedStatistic", "kendall_tau", "ncmi", "ncmi_as_published", "restore_ties"]

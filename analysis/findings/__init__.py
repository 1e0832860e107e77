"""From a study to what can be said about it, and how far to trust that. `schema` describes every column."""

from gensweep.analysis.findings.examination import examine
from gensweep.analysis.findings.schema import Findings, ThesisTable, remarks

__all__ = ["Findings", "ThesisTable", "examine", "remarks"]

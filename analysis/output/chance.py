"""Which numbers the report mutes, by one rule for every statistic and format."""

from typing import Any

from gensweep.analysis.findings.corrections import is_beyond_chance

RULE = "A number is within chance unless its p-value, corrected for the number of measures and groups, is at most 0.05."


def within_chance(row: Any, statistic: str) -> bool:
    """`row` is one of the findings' rows."""
    return not is_beyond_chance(getattr(row, f"{statistic}_p_adjusted"))

"""Which numbers the report mutes, by one rule for every format."""

from typing import Any

RULE = (
    "A τ against the gap is within chance unless its permutation p-value, corrected for the number of measures and "
    "groups, is at most 0.05. Other statistics are judged at 0.05 with no correction."
)


def within_chance(row: Any, statistic: str) -> bool:
    """`row` is one of the findings' rows. A number that could not be tested has not beaten chance."""
    if statistic == "tau_gap":
        return not row.beats_chance
    return not getattr(row, f"{statistic}_p") <= 0.05

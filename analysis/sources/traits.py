"""What the built-in measures declare about themselves."""

from collections.abc import Mapping
from functools import cache

import pandas as pd

from gensweep.analysis.data import MEASURE_TRAITS
from gensweep.analysis.sources.trackers import without_prefix
from gensweep.format.versions import BUILT_IN
from gensweep.traits import Traits


@cache
def built_in_traits() -> Mapping[str, Traits]:
    rows = pd.read_csv(MEASURE_TRAITS, index_col="measure").to_dict("index")
    return {str(name): Traits(*(row[field] for field in Traits._fields)) for name, row in rows.items()}


@cache
def built_in_versions() -> Mapping[str, tuple[int, int]]:
    """Each one's version on built-in networks, and on users' own."""
    rows = pd.read_csv(MEASURE_TRAITS, index_col="measure").to_dict("index")
    return {str(name): (row["version"], row["own_network_version"]) for name, row in rows.items()}


@cache
def built_in_families() -> Mapping[str, str]:
    rows = pd.read_csv(MEASURE_TRAITS)
    return dict(zip(rows.measure, rows.family, strict=True))


def traits_of_column(column: str) -> Traits | None:
    """Those of the built-in measure that a column such as `margin`, `metrics.margin` or `margin[x=1]` holds."""
    return built_in_traits().get(_measure_in(column))


def family_of_column(column: str) -> str | None:
    """That of the built-in measure that the column holds."""
    return built_in_families().get(_measure_in(column))


def _measure_in(column: str) -> str:
    return without_prefix(column).partition("[")[0].removeprefix(BUILT_IN)

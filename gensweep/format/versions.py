"""The versions of a measure, as a store's rows and a report's columns name them."""

import json
from collections.abc import Mapping
from typing import Any

# Keys among the settings of a value.
CODE = "code"  # the digest of a user's measure
VERSION = "version"  # of a built-in measure, if it is above 1
# In a column's name, this stands for CODE where two functions of one name are both current, and older ones exist.
NEWEST = "newest"
BUILT_IN = "built_in_"  # before a built-in measure's name, in a store where a user's measure has that name


def has_own_network(run_settings: Mapping[str, Any]) -> bool:
    return "model.code" in run_settings


def spelt(value: Any) -> str:
    """A setting's value in a column's name, such as sharpness[draws=10]."""
    return value if isinstance(value, str) else json.dumps(value)

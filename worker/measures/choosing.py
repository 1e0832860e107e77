"""From names, globs and settings to the built-in measures that they ask for."""

import difflib
import fnmatch
import json
from dataclasses import field, make_dataclass
from functools import cache, lru_cache
from typing import Any

from gensweep.errors import InputError
from gensweep.format.versions import CODE, VERSION
from gensweep.worker.config import THESIS_MEASURES, MeasureRequest, RunConfig
from gensweep.worker.measures.registry import FAMILIES, MEASURES, Measure

# Importing a module registers its measures, which are listed in this order.
from gensweep.worker.measures import speed, flatness, gradients, norms, conditions, sharpness, stiffness  # noqa: F401  # isort: skip
from gensweep.worker.measures import jiang, curvature, spectra, robustness, evidence, initialisation, retraining  # noqa: F401  # isort: skip

SETTINGS = {name: declared for measure in MEASURES.values() for name, declared in measure.settings.items()}

# Which measures to take, and every setting that one of them declares. None of it is part of a run's id.
MeasureConfig: Any = make_dataclass(
    "MeasureConfig",
    [
        ("measures", tuple[str, ...], field(default=THESIS_MEASURES)),
        *((name, kind, field(default=s.default, metadata=s.bounds)) for name, (kind, s) in SETTINGS.items()),
    ],
    frozen=True,
)


def named_by(pattern: str) -> list[str]:
    """As `matching`, but there may be none. A glob takes those that train again only if it fits no others."""
    fitting = [name for name in MEASURES if fnmatch.fnmatchcase(name, pattern)]
    members = [name for name, measure in MEASURES.items() if measure.belongs_to(pattern)]
    return members or [name for name in fitting if not MEASURES[name].retrains] or fitting


def matching(pattern: str, own_form: str = "name one of your own as file.py:function") -> list[str]:
    """The measures that a name, a glob, a family, `cheap` or `all` stands for."""
    found = named_by(pattern)
    if not found:
        nearest = difflib.get_close_matches(pattern.lower(), [*MEASURES, *FAMILIES, "cheap"], n=1)
        remedy = f"did you mean {nearest[0]}?" if nearest else "`gensweep measures` lists them."
        if "." in pattern:
            remedy = f"{own_form}."
        raise InputError(f"There is no measure {pattern!r}; {remedy}")
    return found


@cache
def requests(config: MeasureConfig) -> tuple[MeasureRequest, ...]:
    names = dict.fromkeys(name for pattern in config.measures for name in matching(pattern))
    settings = {name: {key: getattr(config, key) for key in MEASURES[name].settings} for name in names}
    return tuple(_at_version(name, settings[name], MEASURES[name].version) for name in names)


@lru_cache(maxsize=1024)
def built_in(request: MeasureRequest) -> Measure | None:
    """None for a user's measure, which may have the name of a built-in one."""
    return None if CODE in json.loads(request.settings) else MEASURES.get(request.name)


def for_network(measures: tuple[MeasureRequest, ...], config: RunConfig) -> tuple[MeasureRequest, ...]:
    """The requests, with the built-in measures at their versions for this run's network."""
    return _for_own_network(measures) if config.own and config.arguments("model") else measures


@cache
def _for_own_network(measures: tuple[MeasureRequest, ...]) -> tuple[MeasureRequest, ...]:
    return tuple(
        each if CODE in settings else _at_version(each.name, settings, MEASURES[each.name].own_network_version)
        for each in measures
        for settings in [json.loads(each.settings)]
    )


def _at_version(name: str, settings: dict[str, Any], version: int) -> MeasureRequest:
    return request(name, settings | {VERSION: version} if version > 1 else settings)


def request(name: str, settings: dict[str, Any]) -> MeasureRequest:
    return MeasureRequest(name, json.dumps(settings, sort_keys=True))

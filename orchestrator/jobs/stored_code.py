"""Find the plugins of stored runs. What a store mentions is only ever matched with code that the user has named."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gensweep.errors import InputError
from gensweep.orchestrator.plugins.adoption import StoredDigests
from gensweep.orchestrator.plugins.digest import digest
from gensweep.worker.config import MEASURING_SLOTS, OFFERED, RunConfig
from gensweep.worker.plugins import Code, Plugin

_TRAINING_SLOTS = [slot for slot in OFFERED if slot not in MEASURING_SLOTS]


class _Mention(NamedTuple):
    """A plugin as a stored run's settings have it."""

    slot: str
    name: str
    digest: str


def plugins_of(
    configs: Iterable[RunConfig], named: Sequence[Code], stored: StoredDigests, flag: str = "--code"
) -> Iterator[Plugin]:
    """The runs' own data sets, losses and networks. `flag` is how the user names code."""
    for mention in _mentions(configs, MEASURING_SLOTS):
        if not (found := _find(mention, named, stored)):
            raise InputError(_not_found(mention, flag))
        yield found


def training_plugins_of(
    configs: Iterable[RunConfig], named: Sequence[Code], stored: StoredDigests, required_by: Iterable[RunConfig] = ()
) -> Iterator[Plugin]:
    """The runs' own optimisers, objectives and schedules, as far as they are found.

    Those of `required_by`, which will be trained again, must be. The others serve a measure that asks for an epoch.
    """
    required = set(_mentions(required_by, _TRAINING_SLOTS))
    for mention in _mentions(configs, _TRAINING_SLOTS):
        if found := _find(mention, named, stored):
            yield found
        elif mention in required:
            raise InputError(f"Runs must be trained again, for snapshots or measures. {_not_found(mention, '--code')}")


def _mentions(configs: Iterable[RunConfig], slots: Sequence[str]) -> list[_Mention]:
    return sorted(
        {
            _Mention(slot, getattr(config, slot), arguments["code"])
            for config in configs
            for slot in slots
            if config.own and (arguments := config.arguments(slot))
        }
    )


def _find(mention: _Mention, named: Sequence[Code], stored: StoredDigests) -> Plugin | None:
    function = mention.name.rpartition(":")[2]
    plugins = (Plugin(mention.name, digest(code, function), code, mention.slot) for code in named)
    candidates = (stored.name(plugin) for plugin in plugins if stored.may_be(plugin, mention.digest))
    return next((plugin for plugin in candidates if plugin.digest == mention.digest), None)


def _not_found(mention: _Mention, flag: str) -> str:
    place = mention.name.rpartition(":")[0]
    return (
        f"The runs' {mention.slot} is {mention.name!r}, and no code that you named has it as it was when they were "
        f"stored; give that version of {place!r} with {flag}."
    )

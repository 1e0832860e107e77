"""Find the plugins of stored runs. What a store mentions is only ever matched with code that the user has named."""

from collections.abc import Iterable, Iterator, Sequence

from gensweep.errors import InputError
from gensweep.orchestrator.plugins.adoption import StoredDigests
from gensweep.orchestrator.plugins.digest import digest
from gensweep.worker.config import MEASURING_SLOTS, RunConfig
from gensweep.worker.plugins import Code, Plugin


def plugins_of(
    configs: Iterable[RunConfig], named: Sequence[Code], stored: StoredDigests, flag: str = "--code"
) -> Iterator[Plugin]:
    """The runs' own data sets, losses and networks. `flag` is how the user names code."""
    needed = {
        (slot, getattr(config, slot), arguments["code"])
        for config in configs
        for slot in MEASURING_SLOTS
        if (arguments := config.arguments(slot))
    }
    for slot, name, wanted in sorted(needed):
        place, _, function = name.rpartition(":")
        plugins = (Plugin(name, digest(code, function), code, slot) for code in named)
        candidates = (stored.name(plugin) for plugin in plugins if stored.may_be(plugin, wanted))
        if not (found := next((plugin for plugin in candidates if plugin.digest == wanted), None)):
            raise InputError(
                f"The runs' {slot} is {name!r}, and no code that you named has it as it was when they were stored; "
                f"give that version of {place!r} with {flag}."
            )
        yield found

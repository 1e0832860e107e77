"""The settings of a store's runs, spelt out as columns."""

import json
from collections.abc import Collection, Container

from gensweep.analysis.sources.store.files import Record
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES
from gensweep.format.settings import AT_DEFAULT, LATER_SETTINGS, SEEDS

_TAKEN = {*OUTCOMES, *CIRCUMSTANCES, "run_id", "group", "error", "left_out"}


def setting_column(setting: str, measures: Collection[str]) -> str:
    """A measure may be older than the setting of its name, and imported networks may have a setting `epochs`."""
    return f"training_{setting}" if setting in _TAKEN or setting in measures else setting


def seed_columns(columns: Container[str]) -> list[str]:
    """Which of the settings' columns hold seeds. The first is `seed`, whether or not there is one."""
    names = [name for seed in SEEDS for name in (seed, setting_column(seed, SEEDS))]
    return [name for name in names if name == "seed" or name in columns]


def spelt_out(runs: list[Record], measures: Collection[str], is_imported: bool) -> list[Record]:
    """The runs with their settings by column, and with the value that they had of each one that they leave out."""
    runs = _lists_as_levels(runs)
    named = {name for run in runs for name in run["settings"]}

    def columns(run: Record) -> Record:
        settings = run["settings"]
        implied = dict.fromkeys(SEEDS, settings.get("seed"))
        if not is_imported:  # our defaults say nothing of a network that was trained elsewhere
            implied |= LATER_SETTINGS
        lacking = {name: value for name, value in implied.items() if name in named and name not in settings}
        return {setting_column(name, measures): value for name, value in (settings | lacking).items()}

    return [run | {"settings": columns(run)} for run in runs]


def _lists_as_levels(runs: list[Record]) -> list[Record]:
    """A list becomes text, as "[16, 8]". A run that left one at its default takes it from a run that wrote it down."""
    defaults = {
        (code, settings[code], key): settings[key]
        for settings in (run["settings"] for run in runs)
        for key in settings.get(AT_DEFAULT, [])
        if (code := f"{key.partition('.')[0]}.code") in settings
    }

    def levels(settings: Record) -> Record:
        its_defaults = {key: value for (code, digest, key), value in defaults.items() if settings.get(code) == digest}
        return {
            key: json.dumps(value) if isinstance(value, list) else value
            for key, value in (settings | its_defaults | settings).items()
            if key != AT_DEFAULT
        }

    return [run | {"settings": levels(run["settings"])} for run in runs]

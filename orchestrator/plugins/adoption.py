"""The digest under which a store knows each plugin.

That is the plugin's own, except in a store of the first release, whose runs have the old digest in their ids. The first
code that comes with that old digest adopts it, unless the runs show that it is other code. The store records who did,
so every later edit is seen, and going back finds the runs again.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from gensweep.errors import InputError
from gensweep.orchestrator.plugins.evidence import difference
from gensweep.orchestrator.plugins.old_digest import old_digest
from gensweep.orchestrator.plugins.syntax import hashed
from gensweep.worker.config import MeasureRequest, Options, Run, RunConfig
from gensweep.worker.measures.choosing import request
from gensweep.worker.plugins import Plugin, admit
from gensweep.worker.store import Store, layout
from gensweep.worker.store.manifest import read_digests, read_manifest
from gensweep.worker.store.store import Damaged, Row, parse_rows


class StoredDigests:
    """Reads the store, and changes nothing. `runs` are those of a sweep, by their plugins' own digests."""

    def __init__(self, options: Options, runs: Sequence[Run] = ()) -> None:
        self._options, self._store, self._runs = options, Store(options.store), runs
        self._known = read_digests(self._store)
        self.chosen: dict[str, str] = {}  # a plugin's own digest -> the store's; for the launch to record

    def name_all(self, plugins: Sequence[Plugin]) -> tuple[Plugin, ...]:
        # Data sets come first, since a network is tried on its own.
        for plugin in sorted(plugins, key=lambda plugin: plugin.slot != "dataset"):
            self.name(plugin)
        return tuple(map(self.name, plugins))

    def name(self, plugin: Plugin) -> Plugin:
        """The plugin under the store's digest for it."""
        if plugin.digest not in self.chosen:
            self.chosen[plugin.digest] = self._known.get(plugin.digest) or self._choose(plugin)
        named = replace(plugin, digest=self.chosen[plugin.digest])
        admit([named])
        return named

    def may_be(self, plugin: Plugin, stored: str) -> bool:
        """Whether `name` can give that digest. Unlike it, this runs none of the plugin's code."""
        old = old_digest(plugin.code, plugin.function)
        return stored in (self._known.get(plugin.digest), old, _apart(plugin, old))

    def _choose(self, plugin: Plugin) -> str:
        old = old_digest(plugin.code, plugin.function)
        apart, used = _apart(plugin, old), self._in_runs if plugin.slot else self._in_measures
        if old in (*self._known.values(), *self.chosen.values()) or apart in used:
            return apart
        if old not in used:
            return plugin.digest
        if why := self._difference(plugin, old):
            if plugin.slot == "dataset" and old == plugin.digest:  # most likely its files differ, and can be put back
                raise InputError(f"{plugin} has changed: {why}; restore its files and code, or choose another --store.")
            print(f"{plugin} is not the code of the store's earlier runs: {why}. They do not count.", file=sys.stderr)
            return apart
        if old != plugin.digest:
            print(
                f"{plugin} is taken to be the code of the results that an earlier gensweep stored, whose digest missed "
                "some edits. If you have edited it since, use a new --store.",
                file=sys.stderr,
            )
        return old

    def _difference(self, plugin: Plugin, old: str) -> str | None:
        if not (plugin.code.files and plugin.slot in ("dataset", "model")):
            return None
        admit([plugin])
        loadable = {None, *self.chosen.values()}
        if plugin.slot == "dataset":
            loadable.add(old)
        configs = [
            config
            for config in self._configs
            if config.arguments(plugin.slot).get("code") == old and config.arguments("dataset").get("code") in loadable
        ]
        same_data = self._options.data == self._manifest.get("data")
        runs = {config.run_id: _with_digests(config, {old: plugin.digest}, plugin.slot) for config in configs}
        return difference(plugin.slot, runs, self._options) if same_data or plugin.slot == "model" else None

    @cached_property
    def _manifest(self) -> Row:
        with suppress(Damaged):
            return read_manifest(self._store) or {}
        return {}

    @cached_property
    def _configs(self) -> list[RunConfig]:
        """Of the runs that the store lists, has finished, or has only begun."""
        listed = {run["run_id"]: run["settings"] for run in self._manifest.get("runs", [])}
        others = self._settings("runs", self._store.entries("runs").keys() - {f"{run}.parquet" for run in listed})
        old = {plugin.digest: old_digest(plugin.code, plugin.function) for plugin in self._options.plugins}
        asked, begun = (_with_digests(run.config, old) for run in self._runs), self._store.entries(layout.ATTEMPTS)
        configs = []
        for settings in (*listed.values(), *others):
            with suppress(TypeError):  # a damaged key, in a file from before there were checksums
                configs.append(RunConfig.from_settings(settings))
        return configs + [config for config in asked if config.run_id in begun]

    @cached_property
    def _in_runs(self) -> set[object]:
        return {value for config in self._configs for key, value in config.own if key.endswith(".code")}

    @cached_property
    def _in_measures(self) -> set[object]:
        return {settings.get("code") for settings in self._settings("measures", self._store.entries("measures"))}

    def _settings(self, data_set: str, files: Iterable[str]) -> list[Row]:
        def parse(content: bytes) -> list[Row]:
            return [json.loads(row["settings"]) for row in parse_rows(content, ["settings"])]

        def read(name: str) -> list[Row]:
            with suppress(Damaged):
                return self._store.load(f"{data_set}/{name}", parse) or []
            return []

        names = sorted(name for name in files if name.endswith(".parquet"))
        with ThreadPoolExecutor(1 if self._store.is_local else 32) as threads:
            return [settings for found in threads.map(read, names) for settings in found]


def renamed(run: Run, digests: Mapping[str, str]) -> Run:
    return replace(run, config=_with_digests(run.config, digests), measures=renamed_measures(run.measures, digests))


def renamed_measures(measures: Iterable[MeasureRequest], digests: Mapping[str, str]) -> tuple[MeasureRequest, ...]:
    each = ((measure, json.loads(measure.settings)) for measure in measures)
    return tuple(
        request(measure.name, settings | {"code": digests[settings["code"]]}) if "code" in settings else measure
        for measure, settings in each
    )


def _with_digests(config: RunConfig, digests: Mapping[str, str], slot: str = "") -> RunConfig:
    own = ((key, digests.get(str(v), v) if key.endswith(f"{slot}.code") else v) for key, v in config.own)
    return replace(config, own=tuple(own))


def _apart(plugin: Plugin, old: str) -> str:
    """A digest for the plugin that is not the old one, for when that stands for other code."""
    return plugin.digest if plugin.digest != old else hashed(plugin.function, [old])

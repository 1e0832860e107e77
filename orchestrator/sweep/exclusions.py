"""`exclude`: the combinations of a grid that are left out."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gensweep.orchestrator.plugins.arguments import default_of
from gensweep.orchestrator.sweep.document import Node
from gensweep.orchestrator.sweep.settings import RUN_SETTINGS, SETTINGS, Keys, is_own, read_value, shapes_weights
from gensweep.orchestrator.sweep.times import TIME_KEYS
from gensweep.worker.config import OFFERED
from gensweep.worker.plugins import Plugin
from gensweep.worker.values import as_lists, as_tuples

MAX_EXCLUSIONS = 1000


@dataclass
class Exclusion:
    """One entry. It matches a combination that has, for each of its keys, one of its values."""

    node: Node
    values: dict[str, tuple[Any, ...]]
    matched: set[tuple[str, Any]] = field(default_factory=set)  # the keys and values of what it has left out

    def leaves_out(self, group: str, point: Mapping[str, Any]) -> bool:
        found = []
        for key, wanted in self.values.items():
            value = group if key == "group" else point[key] if key in point else _default(key, point)
            if value in wanted:
                found.append((key, value))
            elif is_own(key) and value == wanted:  # the list is one value
                found += [(key, item) for item in wanted]
            else:
                return False
        self.matched.update(found)
        return True


def read_settings_list(node: Node | None, also: Collection[str] = ()) -> Iterator[tuple[Node, dict[str, Node]]]:
    """Each item of `runs` or `exclude`, with its entries."""
    if node is None or node.is_blank:
        return
    if not node.is_list:
        raise node.error("this is not a list; write each entry on a line of its own, as in `- {lr: 0.1, width: 8}`.")
    for item in node.items():
        entries = item.entries(Keys([*SETTINGS, *TIME_KEYS, *also]))
        for key, entry in entries.items():
            if key not in also and not shapes_weights(key):
                raise entry.error(f"{key} changes no run, and holds for a whole group; set it in `base:` or a group.")
        yield item, entries


def read_exclusions(node: Node | None) -> list[Exclusion]:
    found: list[Exclusion] = []
    for item, entries in read_settings_list(node, also=["group"]):
        if not entries:
            raise item.error("this entry is empty, and would leave out everything; name a setting, or remove it.")
        if len(found) == MAX_EXCLUSIONS:
            raise item.error(f"there are over {MAX_EXCLUSIONS:,} entries; join some, or list the rest under `runs:`.")
        found.append(Exclusion(item, {key: _read_values(key, entry) for key, entry in entries.items()}))
    return found


def check_used(exclusion: Exclusion, unsettled: Collection[str]) -> Iterator[str]:
    """A value that matches nothing is most likely misspelt, and the runs that it meant would be trained.

    It gets only a note if one of the keys is `unsettled`: changed by --set, or sampled and perhaps not drawn yet.
    """
    unused = [(key, v) for key, values in exclusion.values.items() for v in values if (key, v) not in exclusion.matched]
    if not unused:
        return
    problem = "this entry matches no combination of the grid"
    if exclusion.matched:
        problem += f" with {unused[0][0]}={as_lists(unused[0][1])}"
    if exclusion.values.keys().isdisjoint(unsettled):
        raise exclusion.node.error(f"{problem}; correct its values, or remove it.")
    has_list = any(len(values) > 1 for values in exclusion.values.values())
    hint = "; a list means exactly its values, not a range" if has_list else ""
    yield str(exclusion.node.error(f"{problem}{hint}."))


def _read_values(key: str, node: Node) -> tuple[Any, ...]:
    if node.is_mapping:
        raise node.error("`exclude` takes no range or distribution; give a value, or a list of them.")
    items = node.items() if node.is_list else [node]
    if not items:
        raise node.error("this list is empty, and matches nothing; give it a value.")
    return tuple(item.text() if key == "group" else read_value(key, item) for item in items)


def _default(key: str, point: Mapping[str, Any]) -> Any:
    for slot, offered in OFFERED.items():
        if isinstance(plugin := point.get(slot), Plugin) and (key in offered or key.startswith(f"{slot}.")):
            default = default_of(plugin, slot, key.rpartition(".")[2])
            if default is not None or is_own(key):
                return as_tuples(default)
    return RUN_SETTINGS[key].default if key in RUN_SETTINGS else NotImplemented  # which equals no value

"""What each trial asks Ray for: its share of a device, on any node that is not set aside.

A label selector keeps trials off a node, and leaves it free for other jobs, and for the autoscaler to remove. But Tune
asks for hundreds of placement groups ahead, whose selectors cannot be changed, and a trial whose group is removed
hangs. So Tune is given requests that stand for a group, which is replaced behind them.
"""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Set
from functools import cache
from typing import Any, ClassVar

import ray
from ray import tune
from ray.util.placement_group import PlacementGroup, placement_group, placement_group_table, remove_placement_group

from gensweep.orchestrator.driver.nodes import HEAD


class ReplaceableGroup(PlacementGroup):
    """Its `id` is that of its latest group. It is ready when any of its groups has been."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # not by `id`, as a group's are

    def __init__(self, bundles: list[dict[str, float]], avoided: Set[str]) -> None:
        self._bundles, self._name = bundles, secrets.token_hex(8)
        self._ready = _gates().wait.remote(self._name)
        self.ask(avoided)

    def ask(self, avoided: Set[str]) -> None:
        selector = [{"ray.io/node-id": f"!in({','.join(avoided)})"}] if avoided else None
        group = placement_group(self._bundles, bundle_label_selector=selector)
        super().__init__(group.id, self._bundles)
        _gates().open.remote(self._name, [group.ready()])

    def ready(self) -> ray.ObjectRef:
        return self._ready


class Placement(tune.PlacementGroupFactory):
    """Its state is on the class, because Tune works with copies of the instance."""

    _avoided: ClassVar[frozenset[str]] = frozenset()
    _requests: ClassVar[list[ReplaceableGroup]] = []

    def to_placement_group(self) -> PlacementGroup:
        self._requests.append(ReplaceableGroup(self.bundles, self._avoided))
        return self._requests[-1]

    @classmethod
    def avoid(cls, node_ids: Set[str]) -> int:
        """If that is a change, returns how many trials it comes too late for, as they have their nodes."""
        if node_ids == cls._avoided:
            return 0
        cls._avoided = frozenset(node_ids)
        for request in cls._in_state("PENDING"):
            if not ray.wait([request.ready()], timeout=0)[0]:
                remove_placement_group(request)
                request.ask(node_ids)
        return cls.placed()

    @classmethod
    def placed(cls) -> int:
        return len(cls._in_state("CREATED"))

    @classmethod
    def _in_state(cls, state: str) -> list[ReplaceableGroup]:
        table = placement_group_table()
        return [request for request in cls._requests if table.get(request.id.hex(), {}).get("state") == state]


@cache
def _gates() -> Any:
    """Only a task can make a future that Ray waits on."""

    @ray.remote(num_cpus=0, resources={HEAD: 0.001})
    class Gates:  # defined here, it is sent whole, and its process loads nothing else
        def __init__(self) -> None:
            self.events: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

        async def wait(self, name: str) -> None:
            await self.events[name].wait()

        async def open(self, name: str, ready: list[ray.ObjectRef]) -> None:
            try:
                await ready[0]
            except ray.exceptions.RayError:  # the group was removed
                return
            self.events[name].set()

    return Gates.options(max_concurrency=100_000).remote()  # type: ignore[attr-defined]

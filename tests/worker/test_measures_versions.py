"""A built-in measure's numbers change only with its version, or a store would mix old values with new ones.

After raising a version, `python -m tests.worker.test_measures_versions` adds its values. It never changes one.
"""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from gensweep.worker.config import RunConfig
from gensweep.worker.evaluation import predict
from gensweep.worker.measures import MEASURES, MeasureConfig, compute_measure, requests
from gensweep.worker.measures.choosing import for_network
from gensweep.worker.sweep_run import sweep_run
from tests.worker import own_networks
from tests.worker.samples import FEW, digits, finished, small, trained

PINNED = Path(__file__).parent / "reference/measures_by_version.json"
SETTINGS = FEW | {"pair_examples": 12}
OWN = RunConfig(model="parts.py:net", own=(("model.code", "0"),))


@cache
def runs():
    """Few steps, so that another CPU's rounding does not grow."""
    train, test = digits()
    found = {}
    for model in ("mlp", "skipinit", "resnet"):
        config = small(model=model, init="he", lr=0.01)
        first = finished(trained(config, 2, train), train, test)
        # With its own answers as labels the margin is positive, and the capacities are not null.
        answered = replace(train, targets=predict(first.network(), train).argmax(1))
        losses, weights = first.losses, {at: first.network(at).state_dict() for at in ("initial", "epoch1", "final")}
        found[model] = config, sweep_run(config, losses, weights.__getitem__, answered, test)
    own = {
        "own, with an unused layer": own_networks.UNUSED["discarded"],
        "own, with batch statistics": own_networks.ON_THE_BATCH["centred"],
    }
    return found | {name: (OWN, own_networks.Run(make)) for name, make in own.items()}


def values(name):
    """By network and version."""
    found = {}
    for network, (config, run) in runs().items():
        (request,) = for_network(requests(MeasureConfig(measures=(name,), **SETTINGS)), config)
        found[f"{network}: {json.loads(request.settings).get('version', 1)}"] = compute_measure(request, run)["value"]
    return found


@pytest.mark.parametrize("name", MEASURES)
def test_its_values_are_those_of_its_version(name):
    pinned, found = json.loads(PINNED.read_text()).get(name, {}), values(name)
    assert found.keys() <= pinned.keys(), __doc__
    assert any(found.values())
    for key, value in found.items():
        assert value == (None if pinned[key] is None else pytest.approx(pinned[key], rel=5e-4)), __doc__


if __name__ == "__main__":
    earlier = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    lines = [f"{json.dumps(name)}: {json.dumps(values(name) | earlier.get(name, {}))}" for name in MEASURES]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""The hours of the whole study on one such GPU, on one rung of the ladder."""

import math
from collections.abc import Mapping

import numpy as np

from gensweep.orchestrator.costs.sizes import epoch_work
from gensweep.worker.config import RunConfig
from gensweep.worker.measures import MEASURES
from scripts.benchmark.cases import SIZES, configure
from scripts.gpu_check.rows import Row
from scripts.gpu_check.rungs import NETWORKS, Rung
from scripts.gpu_check.study import EXAMPLES, share_checked, study

NOISE_PASSES = MEASURES["pac_bayes_sharpness"].passes + MEASURES["value_sensitivity"].passes
GRADIENT_PASSES = 2


def project(rung: Rung, passed: Mapping[str, Row], batch_size: int) -> Row | None:
    """None unless the rung has passed on both networks, and the rows `groups` and `start-up` have."""
    if not {"groups", "start-up", *(f"{rung.name}: {network}" for network in NETWORKS)} <= passed.keys():
        return None
    steps = math.ceil(EXAMPLES / batch_size)

    def today(pace: str, group: str, config: RunConfig) -> float:
        return _between(config, {configure(group, size): passed["groups"][f"{group} {size}"][pace] for size in SIZES})

    def on_rung(pace: str, group: str, config: RunConfig) -> float:
        """Today's pace, changed as it was for the two networks that were timed."""
        ratios = {
            configure(*case): passed[f"{rung.name}: {name}"][pace] / today(pace, case[0], configure(*case))
            for name, case in NETWORKS.items()
        }
        return today(pace, group, config) * _between(config, ratios)

    def epoch(group: str, config: RunConfig) -> tuple[float, float]:
        """Seconds for the steps and for the milestone check. Ours is float32 on every rung; a baseline's is whole."""
        if rung.baseline:
            check = on_rung("check_seconds", group, config)
        else:
            check = today("check_seconds", group, config) * share_checked(config)
        return steps * on_rung("step_seconds", group, config), EXAMPLES * check

    seconds = dict.fromkeys(["steps", "checks", "measures", "start-up"], 0.0)
    for group, config, epochs in study():
        stepping, checking = epoch(group, config)
        seconds["steps"] += epochs * stepping
        seconds["checks"] += epochs * checking
        seconds["measures"] += EXAMPLES * NOISE_PASSES * today("check_seconds", group, config)
        seconds["measures"] += EXAMPLES * GRADIENT_PASSES * today("gradient_seconds", group, config)
        seconds["start-up"] += passed["start-up"]["run_seconds"] / len(rung.learning_rates)
    return {
        "hours": sum(seconds.values()) / 3600,
        "hours_of": {part: value / 3600 for part, value in seconds.items()},
        "epoch_seconds": {name: sum(epoch(case[0], configure(*case))) for name, case in NETWORKS.items()},
    }


def _between(config: RunConfig, known: Mapping[RunConfig, float]) -> float:
    """On a straight line in the logarithms, by arithmetic; past the ends, the nearer one's."""
    works, values = np.log(sorted((epoch_work(other), value) for other, value in known.items())).T
    return math.exp(np.interp(math.log(epoch_work(config)), works, values))

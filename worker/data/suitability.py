"""Refuse settings that cannot apply to a run's data."""

import torch

from gensweep.errors import InputError
from gensweep.format.snapshots import Milestone, milestones_among
from gensweep.worker.config import FULLY_CONNECTED, Run, RunConfig
from gensweep.worker.data.info import DatasetInfo, Targets
from gensweep.worker.data.tensors import form_of

IMAGES = "uint8 images of (count, height, width[, 1 to 4 channels])"


def check_suitability(config: RunConfig, info: DatasetInfo) -> None:
    """Raise an InputError that names the setting, what it needs, and what the data set has."""
    if problem := _for_inputs(config, info) or _for_loss(config, info) or _for_targets(config, info):
        raise InputError(problem)


def check_milestones(run: Run, info: DatasetInfo) -> None:
    """The same, for the milestones among its snapshots."""
    for name in milestones_among(run.snapshots):
        if Milestone.from_name(name).quantity == "error" and not info.has_classes:
            raise InputError(
                f"The snapshot {name} needs one whole number an example, as its class, but "
                f"{_found_targets(run.config, info)}; name a loss instead, as in loss=0.1."
            )


def _for_inputs(config: RunConfig, info: DatasetInfo) -> str | None:
    if info.has_images:
        return None
    inputs = info.some_inputs(1)
    found = f"the inputs of {config.dataset} are {'a dict' if isinstance(inputs, dict) else form_of(inputs)}"
    if config.transforms_images:
        setting = "views" if config.views > 1 else "augment"
        return f"`{setting}` crops and flips {IMAGES}, but {found}; leave it out, or augment in an `objective`."
    if config.input_scale != 1:
        return f"`input_scale` scales {IMAGES}, but {found}; set it to 1, and scale them in the data set's function."
    if config.arguments("model"):
        return None
    if config.model not in FULLY_CONNECTED:
        return (
            f"The network {config.model} needs {IMAGES}, but {found}; set `model` to your own file.py:function, "
            "or for floats to `mlp` or `shallow`."
        )
    if isinstance(inputs, dict) or inputs.dtype != torch.float32:
        return (
            f"The network {config.model} needs float32 or float64 features, or {IMAGES}, but {found}; convert them, "
            "or set `model` to your own file.py:function."
        )
    return None


def _for_loss(config: RunConfig, info: DatasetInfo) -> str | None:
    if info.targets is Targets.NUMBERS and config.loss == "cross_entropy":
        return (
            f"The loss cross_entropy needs classes or their probabilities, but {_found_targets(config, info)}; "
            "set `loss: mse` for regression, or give the classes as whole numbers."
        )
    if info.targets is Targets.TOKEN_LABELS and (config.loss == "mse" or not config.arguments("model")):
        culprit = "loss mse" if config.loss == "mse" else f"network {config.model}"
        return (
            f"The {culprit} cannot take a class at each of several places, but {_found_targets(config, info)}; give "
            "regression targets as floats, or use cross_entropy and a `model` of your own."
        )
    return None


def _for_targets(config: RunConfig, info: DatasetInfo) -> str | None:
    needing_classes = {
        "random_labels": config.random_labels,
        "confusion_size": config.confusion_size,
        "stop_on: error": config.stop_on == "error",
    }
    for setting, is_set in needing_classes.items():
        if is_set and not info.has_classes:
            return (
                f"`{setting}` needs one whole number an example, as its class, but {_found_targets(config, info)}; "
                "leave it out."
            )
    return None


def _found_targets(config: RunConfig, info: DatasetInfo) -> str:
    return f"the targets of {config.dataset} are {form_of(info.repeated_sample(1).targets)}"

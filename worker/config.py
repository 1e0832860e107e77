"""Every setting, and the id that a run's settings give it. Plain dataclasses, so a GPU box needs no pydantic."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

THESIS_MEASURES = (
    "sotl",
    "sotl_e50",
    "tse_ema",
    "pac_bayes_sharpness",
    "value_sensitivity",
    "initial_grad_variance",
    "final_grad_variance",
)


def _bounded(default: Any, **bounds: float) -> Any:
    """A field with the range (gt, ge, lt, le) that the sweep checker holds it to."""
    return field(default=default, metadata=bounds)


@dataclass(frozen=True)
class RunConfig:
    """All that shapes a run's weights, and nothing else."""

    dataset: Literal["cifar10", "digits"] = "cifar10"
    model: Literal["skipinit", "resnet", "mlp"] = "skipinit"
    width: int = _bounded(8, ge=1, le=4096)
    depth: int = _bounded(2, ge=1, le=256)
    init: Literal["auto", "he", "torch"] = "auto"  # auto: He-normal for convolutional networks, torch's for mlp
    optimizer: Literal["sgd", "sgld"] = "sgd"
    lr: float = _bounded(0.01, gt=0)
    batch_size: int = _bounded(32, ge=1)
    momentum: float = _bounded(0.0, ge=0, lt=1)  # sgd only
    weight_decay: float = _bounded(0.0, ge=0)
    temperature: float | None = _bounded(None, ge=0)  # sgld only; None is 1/N
    burn_in_steps: int = _bounded(3000, ge=0)  # sgld only
    augment: bool = False
    views: int = _bounded(1, ge=1, le=64)  # over 1: average the logits of this many augmented views, everywhere
    crop_padding: int = _bounded(4, ge=0, le=64)
    flip: bool = True
    milestone: float = _bounded(0.01, ge=0)
    max_epochs: int = _bounded(400, ge=1, le=1_000_000)
    seed: int = _bounded(0, ge=0, lt=2**63)

    @property
    def transforms_images(self) -> bool:
        return self.augment or self.views > 1

    def settings(self) -> dict[str, Any]:
        """The settings that have an effect on this run, with defaults spelt out."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        values["augment"] = self.transforms_images
        if self.init == "auto":
            values["init"] = "torch" if self.model == "mlp" else "he"
        unused = ["momentum"] if self.optimizer == "sgld" else ["temperature", "burn_in_steps"]
        if not self.transforms_images:
            unused += ["crop_padding", "flip"]
        return {name: value for name, value in values.items() if name not in unused}

    @cached_property
    def run_id(self) -> str:
        """A hash of `settings()`. A setting added later must be left out of it at the value that acts as before."""
        # 1 and 1.0 are the same setting.
        plain = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in self.settings().items()}
        return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class MeasureConfig:
    """Which measures to take, and how. None of it is part of a run's id."""

    measures: tuple[str, ...] = THESIS_MEASURES
    ema_gamma: float = _bounded(0.95, gt=0, le=1)
    pac_bayes_error: float = _bounded(0.1, gt=0, lt=1)
    pac_bayes_target: Literal["rise", "absolute"] = "rise"
    sensitivity_sigma: float = _bounded(0.01, gt=0)
    noise_draws: int = _bounded(100, ge=2, le=100_000)
    gradient_examples: int | None = _bounded(None, ge=2)  # None is the whole training set


@dataclass(frozen=True)
class MeasureRequest:
    """One measure, with the values of the settings that it reads, as JSON with sorted keys."""

    name: str
    settings: str = "{}"


@dataclass(frozen=True)
class Run:
    """One row of a sweep: a network to train, the group that it is reported in, and what to measure."""

    config: RunConfig
    group: str
    measures: tuple[MeasureRequest, ...]

    @property
    def run_id(self) -> str:
        return self.config.run_id


@dataclass(frozen=True)
class Options:
    """How a launch carries its runs out. None of it changes a result."""

    store: str
    launch: str
    data: str | None = None
    checkpoint_every: float = 60  # seconds
    patience: float = 600  # seconds for which a store that is out of order is waited for
    fingerprints: dict[str, str] = field(default_factory=dict)  # of each data set's images, as the store has them

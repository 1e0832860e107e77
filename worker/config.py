"""Every setting, and the id that a run's settings give it. Plain dataclasses, so a GPU box needs no pydantic."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from gensweep.format.settings import AT_DEFAULT, LATER_SETTINGS
from gensweep.format.snapshots import FINAL, Snapshot
from gensweep.worker.plugins import Plugin
from gensweep.worker.values import Value, as_lists, as_tuples, canonical

THESIS_MEASURES = (
    "sotl",
    "sotl_e50",
    "tse_ema",
    "pac_bayes_sharpness",
    "value_sensitivity",
    "initial_grad_variance",
    "final_grad_variance",
)
FULLY_CONNECTED = ("mlp", "shallow")
# The slots, which are the settings that can name a plugin. Each has the built-in settings that its plugin is given, if
# it has arguments of these names.
OFFERED: dict[str, tuple[str, ...]] = {
    "dataset": ("image_size",),
    "model": ("width", "depth", "dropout"),
    "optimizer": ("momentum", "weight_decay"),
    "loss": (),
    "objective": (),
    "schedule": (),
}
MEASURING_SLOTS = ("dataset", "model", "loss")  # whose code is needed to measure a trained run
# At their defaults these stay out of a run's id, which keeps the ids from before they existed.
_ADDED = ("train_size", "random_labels", "confusion_size", "dropout", "schedule", "stop_on", *LATER_SETTINGS)


def _bounded(default: Any, **bounds: float) -> Any:
    """A field with the range (gt, ge, lt, le) that the sweep checker holds it to."""
    return field(default=default, metadata=bounds)


def _slot(*built_in: str | None) -> Any:
    """A field that names something built in, the first by default, or a plugin as `file.py:function`."""
    return field(default=built_in[0], metadata={"built_in": built_in})


class DatasetSpec(NamedTuple):
    """All that says which images are loaded."""

    name: str
    settings: tuple[tuple[str, Value], ...] = ()

    @property
    def key(self) -> str:
        listed = ",".join(f"{name}={as_lists(value)}" for name, value in self.settings)
        return f"{self.name}[{listed}]" if listed else self.name


@dataclass(frozen=True)
class RunConfig:
    """All that shapes a run's weights, and nothing else."""

    dataset: str = _slot("cifar10", "cifar100", "svhn", "mnist", "fashion_mnist", "digits", "folder")
    image_size: int = _bounded(32, ge=1, le=1024)  # folder only
    train_size: int | None = _bounded(None, ge=1)  # None is all that the confusion set leaves
    random_labels: float = _bounded(0.0, ge=0, le=1)  # the share of them whose label is drawn at random
    confusion_size: int = _bounded(0, ge=0)  # further images, with random labels
    model: str = _slot("skipinit", "resnet", "mlp", "vgg", "shallow")
    width: int = _bounded(8, ge=1, le=16384)
    depth: int = _bounded(2, ge=1, le=256)
    dropout: float = _bounded(0.0, ge=0, lt=1)
    init: Literal["auto", "he", "torch"] = "auto"  # auto: He-normal for our convolutional networks, else torch's
    optimizer: str = _slot("sgd", "sgld", "adam", "adamw", "sam")
    lr: float = _bounded(0.01, gt=0)
    schedule: str = _slot("constant", "cosine", "step")
    batch_size: int = _bounded(32, ge=1)
    momentum: float = _bounded(0.0, ge=0, lt=1)  # sgd and sam only
    weight_decay: float = _bounded(0.0, ge=0)
    temperature: float | None = _bounded(None, ge=0)  # sgld only; None is 1/N
    burn_in_steps: int = _bounded(3000, ge=0)  # sgld only
    augment: bool = False
    views: int = _bounded(1, ge=1, le=64)  # over 1: average the logits of this many augmented views, everywhere
    crop_padding: int = _bounded(4, ge=0, le=64)
    flip: bool = True
    stop_on: Literal["loss", "error"] = "loss"
    milestone: float = _bounded(0.01, ge=0)
    max_epochs: int = _bounded(400, ge=1, le=1_000_000)
    seed: int = _bounded(0, ge=0, lt=2**63)
    # For the user's plugins: each one's digest ("model.code"), its settings ("model.blocks"), and those of
    # OFFERED that it takes.
    own: tuple[tuple[str, Value], ...] = ()
    precision: Literal["float32", "tf32", "bf16"] = "float32"  # of training steps; all else is float32
    loss: str = _slot("cross_entropy", "mse")
    objective: str | None = _slot(None)  # what a step minimises in place of the loss
    label_smoothing: float = _bounded(0.0, ge=0, lt=1)  # in a step only
    warmup_epochs: float = _bounded(0.0, ge=0, le=1_000_000)
    sam_rho: float = _bounded(0.05, ge=0)  # sam only
    bias: bool = False  # built-in networks only
    data_seed: int | None = _bounded(None, ge=0, lt=2**63)  # None is `seed`
    order_seed: int | None = _bounded(None, ge=0, lt=2**63)  # None is `seed`
    input_scale: float = _bounded(1.0, ge=0.001, le=1000)  # the standard deviation that images are standardised to

    def __post_init__(self) -> None:
        object.__setattr__(self, "own", as_tuples(self.own))  # JSON gives lists back

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "RunConfig":
        offered = {name for slot, names in OFFERED.items() if f"{slot}.code" in settings for name in names}
        own = tuple(sorted((key, value) for key, value in settings.items() if "." in key or key in offered))
        return cls(**{key: value for key, value in settings.items() if "." not in key}, own=own)

    @property
    def transforms_images(self) -> bool:
        return self.augment or self.views > 1

    @property
    def draws_training_set(self) -> bool:
        """Whether the training examples, or their labels, depend on a seed."""
        return bool(self.train_size or self.random_labels or self.confusion_size)

    @property
    def effective_data_seed(self) -> int:
        """The seed of the training subset and its random labels."""
        return self.seed if self.data_seed is None else self.data_seed

    @property
    def effective_order_seed(self) -> int:
        """The seed of all that is drawn while training: the order, crops, dropout and noise."""
        return self.seed if self.order_seed is None else self.order_seed

    @property
    def dataset_spec(self) -> DatasetSpec:
        settings = {"image_size": self.image_size} if self.dataset == "folder" else self.arguments("dataset")
        return DatasetSpec(self.dataset, tuple(settings.items()))

    def arguments(self, slot: str) -> dict[str, Any]:
        """The `code` and the settings of the plugin in a slot; empty if it holds something built in."""
        if not self.own:
            return {}
        mine = (pair for pair in self.own if pair[0].startswith(f"{slot}.") or pair[0] in OFFERED[slot])
        return {key.removeprefix(f"{slot}."): value for key, value in mine if key not in self._at_default}

    @property
    def _at_default(self) -> Any:
        return dict(self.own).get(AT_DEFAULT, ())

    def settings(self) -> dict[str, Any]:
        """The settings that have an effect on this run, with defaults spelt out."""
        values = dict(zip(self.__dataclass_fields__, _field_values(self), strict=True))
        values["augment"] = self.transforms_images
        if self.init == "auto":
            values["init"] = "torch" if self.model in FULLY_CONNECTED or self.arguments("model") else "he"
        for name in ("own", *self._unused()):
            values.pop(name, None)
        return values | {key: as_lists(value) for key, value in self.own}

    def _unused(self) -> Iterator[str]:
        for slot, names in OFFERED.items():
            if self.own and self.arguments(slot):
                yield from names  # those that the plugin takes are in `own`
        if self.dataset != "folder":
            yield "image_size"
        if self.model == "shallow":
            yield "depth"
        if self.optimizer not in ("sgd", "sam"):
            yield "momentum"
        if self.optimizer != "sam":
            yield "sam_rho"
        if self.optimizer != "sgld":
            yield from ("temperature", "burn_in_steps")
        if not self.transforms_images:
            yield from ("crop_padding", "flip")
        if self.arguments("model"):
            yield "bias"
        if self.effective_data_seed == self.seed or not self.draws_training_set:
            yield "data_seed"
        if self.effective_order_seed == self.seed:
            yield "order_seed"

    @cached_property
    def run_id(self) -> str:
        """A hash of `settings()`. A plugin counts by its code, whatever its file is called."""
        settings = self.settings()
        left_out = [name for name in _ADDED if settings.get(name) == getattr(RunConfig, name)]
        if self.own:
            left_out += [AT_DEFAULT, *self._at_default, *(name for name in settings if f"{name}.code" in settings)]
        for name in left_out:
            settings.pop(name, None)
        plain = {name: canonical(value) for name, value in settings.items()}
        return hashlib.sha256(_sorted_json(plain).encode()).hexdigest()[:16]


# A large sweep has 10,000 ids to work out.
_field_values = attrgetter(*RunConfig.__dataclass_fields__)
_sorted_json = json.JSONEncoder(sort_keys=True).encode


@dataclass(frozen=True)
class MeasureRequest:
    """One measure, with the values of the settings that it reads, as JSON with sorted keys."""

    name: str
    settings: str = "{}"


class Origin(NamedTuple):
    """A stored run that differs from a new one only in when it stops, and whose last epoch the new one would reach."""

    config: RunConfig
    epoch: int
    is_the_end: bool  # whether the new run is known to stop there too, and so trains no epoch


@dataclass(frozen=True)
class Run:
    """One row of a sweep: a network to train, the group that it is reported in, and what to measure."""

    config: RunConfig
    group: str
    measures: tuple[MeasureRequest, ...]
    snapshots: tuple[Snapshot, ...] = ()
    measure_at: tuple[Snapshot, ...] = (FINAL,)  # FINAL, or any of `snapshots`
    origins: tuple[Origin, ...] = ()  # from which it can go on, the furthest first; a plan fills them in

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
    plugins: tuple[Plugin, ...] = ()  # the user's own code, which so travels with the runs
    may_train: bool = True  # false where measures are added afterwards
    allow_cpu: bool = False  # start even what would take weeks without a GPU
    device: str = "auto"  # or "cpu" or "gpu"; the driver settles it before the first trial
    runs_per_gpu: int = 1
    mps: bool = False
    # What every node must have, as the driver has it: the digest of each file of `worker`, and torch's version.
    worker_code: dict[str, str] = field(default_factory=dict)
    torch_version: str = ""

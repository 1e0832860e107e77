"""The networks that are timed: the smallest and the largest of each of the study's groups."""

from typing import Any

from gensweep.worker.config import RunConfig
from gensweep.worker.data.sources import Images

GROUPS: dict[str, dict[str, Any]] = {
    "control": {},
    "augmentation": {"augment": True},
    "logit_averaging": {"views": 4, "milestone": 0.25},
    "sgld": {"optimizer": "sgld", "lr": 0.003},
    "mlp": {"model": "mlp"},
    "resnet": {"model": "resnet"},
}
SIZES: dict[str, dict[str, Any]] = {"small": {"width": 8, "depth": 2}, "large": {"width": 16, "depth": 4}}


def configure(group: str, size: str) -> RunConfig:
    return RunConfig(**GROUPS[group] | SIZES[size])


def first(count: int, images: Images) -> Images:
    """The first `count` training images, and test images in proportion."""
    tests = max(1, count * len(images.test_labels) // len(images.train_labels))
    return Images(*(array[:count] for array in images[:2]), *(array[:tests] for array in images[2:]))

"""What every row works with: the GPU, the images, and how much of everything."""

import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image

from gensweep.errors import InputError
from gensweep.worker.config import RunConfig
from gensweep.worker.data.cache import load_images
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.images import to_device
from gensweep.worker.device import prepare_device
from gensweep.worker.gpu_support import check_gpu
from scripts.benchmark.cases import configure
from scripts.gpu_check.rows import Row


@dataclass(frozen=True)
class Scale:
    images: int | None  # of CIFAR-10's training set; None is all
    batch_size: int
    noise_draws: int
    fitting_steps: int  # in a round of a rung's trial; enough for the loss to fall much further than bf16 rounds
    timed_seconds: float  # for each pace
    timed_steps: int  # between two looks at the clock
    timed_images: int  # for a milestone check's pace, and a gradient measure's
    timed_size: tuple[int, int] | None = None  # a width and a depth, in place of each timed network's own


FULL = Scale(
    images=None, batch_size=32, noise_draws=100, fitting_steps=20, timed_seconds=1.0, timed_steps=25, timed_images=6496
)
REHEARSAL = Scale(
    images=64,
    batch_size=4,
    noise_draws=4,
    fitting_steps=6,
    timed_seconds=0.05,
    timed_steps=1,
    timed_images=4,
    timed_size=(2, 1),
)


@dataclass(frozen=True)
class Setup:
    data: str
    scratch: Path
    scale: Scale
    pretend: bool

    def configure(self, group: str, size: str) -> RunConfig:
        return replace(configure(group, size), batch_size=self.scale.batch_size)

    def configure_timed(self, group: str, size: str) -> RunConfig:
        config = self.configure(group, size)
        width, depth = self.scale.timed_size or (config.width, config.depth)
        return replace(config, width=width, depth=depth)

    def gpu(self) -> AbstractContextManager[object]:
        torch.set_num_threads(1)  # as each of a launch's runs has
        return import_module("tests.pretend_cuda").pretend_cuda() if self.pretend else nullcontext()

    def on_gpu(self, function: Callable[..., Row], *arguments: Any) -> Callable[[], Row]:
        """A row's work: `function` of this setup and `arguments`."""

        def work() -> Row:
            with self.gpu():
                return function(self, *arguments)

        return work

    def examples(self) -> tuple[Examples, Examples]:
        return to_device(load_images("cifar10", self.data)[0], prepare_device())


def describe_machine(setup: Setup) -> Row:
    if not setup.pretend:
        check_gpu()
    if not torch.cuda.is_available():
        raise InputError("There is no GPU here; --pretend rehearses the check on the CPU.")
    gpu = torch.cuda.get_device_properties(0)
    return {
        "gpu": gpu.name,
        "gpu_bytes": gpu.total_memory,
        "cores": len(os.sched_getaffinity(0)),
        "mps": "CUDA_MPS_PIPE_DIRECTORY" in os.environ or Path("/tmp/nvidia-mps/control").exists(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
    }


def prepare_images(setup: Setup) -> Row:
    """Decodes them. A rehearsal's few are saved as a data set of their own."""
    images, fingerprint = load_images("cifar10", setup.data)
    if setup.scale.images is None:
        return {"data": setup.data, "fingerprint": fingerprint, "images": len(images.train_labels)}
    (folder := setup.scratch / "images").mkdir()
    for split, (pixels, labels) in {"train": images[:2], "test": images[2:]}.items():
        # Of two classes, so that a few steps lift a network above chance, where every measure is defined.
        few = np.flatnonzero(labels < 2)[: setup.scale.images]
        table = pa.table({"image": [{"bytes": _png(image)} for image in pixels[few]], "label": labels[few]})
        pq.write_table(table, folder / f"{split}.parquet")
    return {"data": str(folder), "fingerprint": fingerprint, "images": setup.scale.images}


def _png(pixels: np.ndarray) -> bytes:
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()

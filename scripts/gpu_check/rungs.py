"""The ladder: each way to train that is timed."""

from dataclasses import dataclass
from typing import Literal

NETWORKS = {"smallest": ("control", "small"), "largest": ("resnet", "large")}  # of the study, by their weights
LEARNING_RATES = (0.01, 0.006, 0.003, 0.0016, 0.001)  # the study's; a run by itself takes the first


@dataclass(frozen=True)
class Rung:
    """At its defaults, what gensweep does today."""

    name: str
    precision: Literal["float32", "tf32", "bf16"] = "float32"
    channels_last: bool = True
    benchmark: bool = False  # cuDNN tries its kernels and takes the fastest, repeatable or not
    compile: bool = False
    sharing: Literal["processes", "streams", "stacked"] | None = None  # among the five learning rates
    baseline: Literal["tutorial", "resident"] | None = None

    @property
    def learning_rates(self) -> tuple[float, ...]:
        return LEARNING_RATES if self.sharing else LEARNING_RATES[:1]

    @property
    def share(self) -> float:
        """Of the minutes, the most that one network may take."""
        return 0.3 if self.compile else 0.12


# Those that would be missed least come last, in case the minutes run out.
RUNGS = (
    Rung("float32"),
    Rung("tutorial", baseline="tutorial"),
    Rung("resident", baseline="resident"),
    Rung("tf32", "tf32"),
    Rung("bf16", "bf16"),
    Rung("bf16 stacked", "bf16", sharing="stacked"),
    Rung("bf16 streams", "bf16", sharing="streams"),
    Rung("bf16 processes", "bf16", sharing="processes"),
    Rung("float32 channels first", channels_last=False),
    Rung("bf16 channels first", "bf16", channels_last=False),
    Rung("float32 benchmark", benchmark=True),
    Rung("bf16 benchmark", "bf16", benchmark=True),
    Rung("float32 stacked", sharing="stacked"),
    Rung("float32 streams", sharing="streams"),
    Rung("float32 processes", sharing="processes"),
    Rung("bf16 compiled", "bf16", compile=True),
)

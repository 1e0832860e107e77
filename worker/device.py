"""Where a run computes."""

import ctypes
import platform

import torch

from gensweep.worker.precision import use_repeatable_float32

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def prepare_device() -> torch.device:
    """The GPU that this process can see, else the CPU, set up for repeatable float32."""
    use_repeatable_float32()
    _keep_freed_memory()
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def _keep_freed_memory() -> None:
    """glibc hands each freed activation back to the kernel, and a CPU's next step pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)

"""Can this build of torch use this machine's NVIDIA cards, and if not, which build can?"""

import os
import re
import subprocess
from importlib.metadata import version
from typing import NamedTuple

import torch

from gensweep.errors import InputError

OLDEST_DRIVER = {12: 525, 13: 580}  # by CUDA's major version
OR_THE_CPU = "To use the CPU instead, set CUDA_VISIBLE_DEVICES to nothing."


class Card(NamedTuple):
    name: str
    driver: str
    capability: int | None  # 70 for a V100's 7.0; old drivers do not tell


class Build(NamedTuple):
    name: str
    cuda: int
    capabilities: range


BUILDS = (Build("cu130", 13, range(75, 130)), Build("cu126", 12, range(50, 100)))  # PyPI has the first


def check_gpu() -> None:
    """Raise an InputError if this process is offered an NVIDIA card that torch cannot use."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or torch.version.hip:
        return
    for card in _cards():
        if cause := _why_unusable(card):
            raise InputError(
                f"torch {torch.__version__} cannot use the {card.name} with NVIDIA driver {card.driver}: {cause}. "
                f"{_remedy(card)} {OR_THE_CPU}"
            )


def visible_uuid() -> str:
    """Of the one card that CUDA_VISIBLE_DEVICES names, found without starting CUDA."""
    wanted = os.environ["CUDA_VISIBLE_DEVICES"]
    for index, uuid in _ask_nvidia_smi("index,uuid"):
        if _names(wanted, index, uuid):
            return uuid
    raise InputError(f"nvidia-smi lists no GPU {wanted}, which --mps needs; check the driver, or leave out --mps.")


def _names(word: str, index: str, uuid: str) -> bool:
    return word == index or (word.startswith("GPU-") and word in uuid)


def _cards() -> list[Card]:
    """Those that CUDA_VISIBLE_DEVICES leaves. torch knows best which they are, but under an old driver it sees none."""
    rows = _ask_nvidia_smi("index,uuid,name,driver_version,compute_cap")
    rows = rows or [[*row, ""] for row in _ask_nvidia_smi("index,uuid,name,driver_version")]
    if rows and torch.cuda.is_available():
        seen = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return [Card(card.name, rows[0][3], 10 * card.major + card.minor) for card in seen]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    wanted = [word.strip() for word in (visible or "").split(",")]
    return [
        Card(name, driver, int(capability.replace(".", "")) if re.fullmatch(r"\d+\.\d", capability) else None)
        for index, uuid, name, driver, capability in rows
        if visible is None or any(_names(word, index, uuid) for word in wanted)
    ]


def _ask_nvidia_smi(fields: str) -> list[list[str]]:
    words = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(words, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return []
    if "version mismatch" in answer.stdout + answer.stderr and not torch.cuda.is_available():
        raise InputError(
            "NVIDIA's driver was updated while the old one was loaded (nvidia-smi says `Driver/library version "
            f"mismatch`); restart the machine. {OR_THE_CPU}"
        )
    rows = [[cell.strip() for cell in line.split(",")] for line in answer.stdout.splitlines()]
    return [row for row in rows if len(row) == len(fields.split(",")) and row[0].isdigit()]


def _why_unusable(card: Card) -> str | None:
    if not torch.version.cuda:
        return "it was built without CUDA"
    cuda, is_available = int(torch.version.cuda.partition(".")[0]), torch.cuda.is_available()
    if not is_available and _driver_number(card) < OLDEST_DRIVER.get(cuda, 0):
        return f"it was built for CUDA {cuda}, which needs driver {OLDEST_DRIVER[cuda]} or later"
    if card.capability and not _has_kernels(card.capability):
        return f"it has no kernels for compute capability {card.capability / 10}"
    return None if is_available else "CUDA does not start"


def _has_kernels(capability: int) -> bool:
    """Machine code (sm_80) serves its own generation, and PTX (compute_80) all later ones too."""
    if not (compiled := re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))):
        return all(capability in build.capabilities for build in BUILDS if _is_installed(build))
    return any(
        int(number) <= capability and (kind == "compute" or int(number) // 10 == capability // 10)
        for kind, number in compiled
    )


def _remedy(card: Card) -> str:
    builds = [build for build in BUILDS if card.capability is None or card.capability in build.capabilities]
    if not builds:
        return "pytorch.org has no build of this torch for that card."
    build = next((build for build in builds if _driver_number(card) >= OLDEST_DRIVER[build.cuda]), None)
    if build is None:
        update = f"Update the driver to {OLDEST_DRIVER[builds[0].cuda]} or later"
        return f"{update}." if _is_installed(builds[0]) else f"{update}, then run {_install(builds[0])}."
    if _is_installed(build):
        return "`python -c 'import torch; torch.cuda.init()'` shows why."
    return f"Run {_install(build)}."


def _install(build: Build) -> str:
    """With the build in the version, or pip would take the one that is there for it."""
    pins = " ".join(f"{name}=={version(name).partition('+')[0]}+{build.name}" for name in ("torch", "torchvision"))
    return (
        f"`pip install {pins} --index-url https://download.pytorch.org/whl/{build.name}` (for a cluster, export "
        f"TORCH_BUILD={build.name} in the head's ~/.bashrc, and run `ray up` again)"
    )


def _is_installed(build: Build) -> bool:
    return f"cu{torch.version.cuda}".replace(".", "") == build.name


def _driver_number(card: Card) -> int:
    return int(number[0]) if (number := re.match(r"\d+", card.driver)) else 0

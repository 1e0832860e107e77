from types import SimpleNamespace

import pytest
import torch

from gensweep.errors import InputError
from gensweep.worker.gpu_support import check_gpu
from tests.worker.nvidia import A100, B200, V100, nvidia_smi, program

CU126 = r"pip install torch==[\d.]+\+cu126 torchvision==[\d.]+\+cu126 --index-url \S+/whl/cu126`.*TORCH_BUILD=cu126"


@pytest.fixture(autouse=True)
def torch_from_pypi_that_sees_no_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)  # as torch 2.11 answers when CUDA does not start


@pytest.mark.parametrize(
    ("driver", "card", "cuda", "message"),
    [
        ("550.54.15", A100, "13.0", f"A100-SXM4-40GB with NVIDIA driver 550.54.15: .*driver 580 or later.*{CU126}"),
        ("580.65.06", V100, "13.0", f"V100.*no kernels for compute capability 7.0.*{CU126}"),
        ("470.82.01", A100, "13.0", r"A100.*470.82.01.*Update the driver to 580 or later\. "),
        ("520.61.05", V100, "13.0", f"Update the driver to 525 or later, then run `{CU126}"),
        ("570.86.10", B200, "13.0", r"Update the driver to 580 or later\. "),
        ("580.65.06", B200, "12.6", r"compute capability 10.0.*/whl/cu130"),
        ("580.65.06", A100, None, r"built without CUDA.*/whl/cu130"),
        ("580.65.06", A100, "13.0", r"CUDA does not start.*torch\.cuda\.init"),
    ],
)
def test_the_card_the_driver_and_the_install_that_works_are_named(driver, card, cuda, message, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", nvidia_smi(tmp_path, driver, card))
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.raises(InputError, match=message):
        check_gpu()


def test_only_the_cards_that_this_process_is_offered_count(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", nvidia_smi(tmp_path, "550.54.15", A100, V100))
    for visible in ("", "-1", "2"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        check_gpu()
    for visible in ("1", "GPU-1a"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        with pytest.raises(InputError, match="V100"):
            check_gpu()


def test_where_cuda_starts_only_the_kernels_count(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", nvidia_smi(tmp_path, "535.104.05", A100))  # as with NVIDIA's forward compatibility
    card = SimpleNamespace(name="L4", major=8, minor=9)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_120"])
    check_gpu()
    card.name, card.major, card.minor = "V100", 7, 0
    with pytest.raises(InputError, match=f"V100.*no kernels.*{CU126}"):
        check_gpu()


def test_a_machine_without_a_card_passes_even_if_it_has_nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    check_gpu()
    program(tmp_path, "nvidia-smi", "print('No devices were found'); exit(6)")
    check_gpu()


def test_a_driver_that_was_updated_under_the_running_system_is_named(tmp_path, monkeypatch):
    source = "print('Failed to initialize NVML: Driver/library version mismatch'); exit(18)"
    monkeypatch.setenv("PATH", program(tmp_path, "nvidia-smi", source))
    with pytest.raises(InputError, match="restart the machine"):
        check_gpu()

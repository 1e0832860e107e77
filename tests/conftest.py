import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tests.tiers import is_slow

WITHOUT_GPU_TESTS = [
    Path(__file__).parent / name for name in ("analysis", "gpu_check", "orchestrator", "test_wheel.py")
]


def pytest_configure():
    # Under nohup the tests' commands would inherit the deafness to hang-ups; a handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` must work where torch is, but Ray and the other libraries that these folders import are not."""
    if config.option.markexpr == "gpu" and collection_path in WITHOUT_GPU_TESTS:
        return True
    if collection_path == Path(__file__).parent / "slurm" and "GENSWEEP_TEST_SLURM" not in os.environ:
        return True  # scripts/test_slurm.sh makes the namespaces that these need
    return None


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)
    if marked := [item for item in items if item.get_closest_marker("gpu")]:
        import torch

        for item in marked:
            item.add_marker(pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def own_machine():
    """No test sees the user's caches, tokens, credentials or records of clusters, or reaches past loopback."""
    folder = tempfile.mkdtemp(prefix="gs", dir="/tmp")  # short, since Ray puts sockets under it
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("RAY_", "AWS_")) or name.lower().endswith("_proxy") or name == "FORCE_COLOR":
                patch.delenv(name)
        for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR", "RAY_TMPDIR"):
            patch.setenv(name, folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield dict(os.environ)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def own_home(own_machine, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / ".cache"))


# These import torch only when they are asked for, so that the tests of `analysis` run without it.
@pytest.fixture
def no_kept_data():
    """A process keeps its last run's images on the device, where the next test may not have one."""
    from gensweep.worker.data.loading import _on_device

    _on_device.clear()
    yield
    _on_device.clear()


@pytest.fixture
def pretend_gpu(no_kept_data, monkeypatch):
    """For this test, the CUDA device is a pretend one."""
    from tests.pretend_cuda import pretend_cuda

    with pretend_cuda() as gpu:
        yield gpu
        monkeypatch.undo()  # any later, and a patch of `torch.cuda` would put the pretend GPU back for good


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request, no_kept_data):
    """A CUDA device. The test runs on the pretend one, and again on a real one where there is one."""
    from gensweep.worker.device import prepare_device

    if request.param == "pretend":
        request.getfixturevalue("pretend_gpu")
    device = prepare_device()
    assert device.type == "cuda"
    return device


@pytest.fixture
def is_real_gpu(request):
    """Which of its two devices `cuda` is. The real one rounds otherwise than a CPU, and the pretend one is slow."""
    return request.node.get_closest_marker("gpu") is not None

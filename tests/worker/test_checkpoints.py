import argparse
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from gensweep.errors import InputError
from gensweep.worker.networks.checkpoints import load_checkpoint


def network(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 400), nn.BatchNorm1d(400), nn.Linear(400, 2))


STATE, OTHER = network(0).state_dict(), network(1).state_dict()
ADAM = {"state": {0: {"step": torch.tensor(1.0), "exp_avg": torch.ones(3)}}, "param_groups": [{"lr": 0.1}]}


def prefixed(prefix, state=STATE):
    return {prefix + key: value for key, value in state.items()}


def loads_the_state(folder, address):
    loaded = network(2)
    load_checkpoint(loaded, address, folder)
    return all(torch.equal(value, STATE[key]) for key, value in loaded.state_dict().items())


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (STATE, ""),
        (prefixed("module._orig_mod."), ""),
        ({"model_state_dict": prefixed("module."), "optimizer": ADAM, "loss": torch.tensor(0.1), "epoch": 3}, ""),
        ({"state_dict": prefixed("model."), "optimizer_states": [ADAM]}, ""),
        ({"trainer": {"net": STATE}}, ""),
        ({"model": OTHER, "ema": STATE}, "#ema"),
        ({"state_dict": prefixed("net.") | prefixed("teacher.", OTHER)}, "#state_dict/net"),
    ],
)
def test_weights_are_found_however_they_were_wrapped(tmp_path, content, keys):
    torch.save(content, tmp_path / "a.pt")
    assert loads_the_state(tmp_path, f"a.pt{keys}")


def test_a_files_format_is_told_by_its_content(tmp_path):
    save_file(STATE, tmp_path / "run#1.bin")
    torch.save(STATE, tmp_path / "old.safetensors", _use_new_zipfile_serialization=False)
    assert loads_the_state(tmp_path, "run#1.bin") and loads_the_state(tmp_path, "old.safetensors")


@pytest.mark.parametrize(
    ("content", "keys", "cause"),
    [
        ({"model": STATE, "ema": OTHER}, "", r"several sets of weights \(model, ema\).*a\.pt#model"),
        ({"model": STATE}, "#ema", "no key 'ema'; choose from: model"),
        (prefixed("body.") | {"head.weight": torch.ones(2, 2)}, "", "does not fit.*body"),
        ({key: value for key, value in STATE.items() if key != "1.running_var"}, "", r"it lacks 1\.running_var"),
        (torch.ones(3), "", "holds no state dict"),
        (network(0), "", r"a whole model.*model\.state_dict\(\)"),
        ({"model": STATE, "args": argparse.Namespace()}, "", r"argparse\.Namespace"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_is_named(tmp_path, content, keys, cause):
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(InputError, match=rf"^a\.pt.*{cause}") as raised:
        loads_the_state(tmp_path, f"a.pt{keys}")
    assert "weights_only" not in str(raised.value)


def test_an_object_in_a_checkpoint_is_never_made(tmp_path, monkeypatch):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({"model": STATE, "extra": LeavesAMark()}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="Python objects"):
        loads_the_state(tmp_path, "a.pt")
    assert not (tmp_path / "mark").exists()


def test_a_changed_byte_in_a_tensor_is_seen(tmp_path):
    torch.save(STATE, tmp_path / "a.pt")
    content = bytearray((tmp_path / "a.pt").read_bytes())
    content[content.index(STATE["0.weight"].numpy().tobytes()) + 9] ^= 1
    (tmp_path / "a.pt").write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        loads_the_state(tmp_path, "a.pt")

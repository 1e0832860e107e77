"""Find a network's weights in a checkpoint that was saved elsewhere. No object in it is ever unpickled."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from gensweep.errors import InputError
from gensweep.worker.networks.state_dicts import load_weights

State = Mapping[str, Any]

MOST_NESTING = 3
SAVE_AGAIN = "in the code that trained it, save the weights alone, with torch.save(model.state_dict(), path)"


def load_checkpoint(network: nn.Module, address: str, folder: Path) -> None:
    """`address` is a path from `folder`. It may end in `#key` or `#key/key`, to choose among sets of weights."""
    path, keys = folder / Path(address).expanduser(), ""
    if "#" in address and not path.exists():
        file, _, keys = address.rpartition("#")
        path = folder / Path(file).expanduser()
    content = _read(path, address)
    for key in filter(None, keys.split("/")):
        content = _under(content, key, address)
    own = network.state_dict().keys()
    load_weights(network, _without_prefix(_find_state(content, own, address), own), address)


def _read(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # its header's length, and then the header
    except IsADirectoryError:
        raise InputError(f"{name} is a folder; name the file of weights in it.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{name} cannot be read ({cause}: {path}); a path starts at the manifest's folder.") from None
    try:
        if is_safetensors:
            return load_file(path)
        _check_archive(path)
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # torch's own message advises unpickling the file, which would run code from it
        raise InputError(f"{name} {_why_unreadable(path)}.") from None


def _check_archive(path: Path) -> None:
    """torch writes a checksum for each tensor, unless it is told not to, but does not check it."""
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if (damaged := archive.testzip()) and archive.getinfo(damaged).CRC:
                raise ValueError("a checksum does not match")


def _why_unreadable(path: Path) -> str:
    with suppress(Exception):  # this reads the names in the file, and runs nothing
        if names := sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
            return (
                f"holds a whole model or other Python objects ({', '.join(names[:3])}), and loading those could run "
                f"any code; {SAVE_AGAIN}"
            )
    return f"is damaged, or is neither safetensors nor a torch file of plain tensors; copy it again, or {SAVE_AGAIN}"


def _under(content: Any, key: str, name: str) -> Any:
    """The value of `key`, or else the weights whose names begin with it."""
    entries = content if isinstance(content, Mapping) else {}
    if key in entries:
        return entries[key]
    prefix = f"{key}."
    if found := {each.removeprefix(prefix): value for each, value in entries.items() if str(each).startswith(prefix)}:
        return found
    present = list(dict.fromkeys(str(each).partition(".")[0] for each in entries))
    raise InputError(f"{name} has no key {key!r}; choose from: {', '.join(present[:20])}.")


def _find_state(content: Any, own: Collection[str], name: str) -> State:
    """The one dict of tensors that are named like weights. An optimiser's are not, and an averaged copy's are."""
    endings = {key.rpartition(".")[2] for key in own}
    states = dict(_dicts_of_tensors(content, ()))
    alike = [
        keys
        for keys, state in states.items()
        if any(isinstance(value, Tensor) and key.rpartition(".")[2] in endings for key, value in state.items())
    ]
    if () in alike:
        return content
    if len(alike) > 1:
        choices, mark = ["/".join(keys) for keys in alike], "/" if "#" in name else "#"
        raise InputError(
            f"{name} holds several sets of weights ({', '.join(choices)}); choose one in the manifest, as in "
            f"{name}{mark}{choices[0]}."
        )
    if not states:
        raise InputError(f"{name} holds no state dict; {SAVE_AGAIN}.")
    return states[alike[0]] if alike else max(states.values(), key=len)  # which will not fit, and shows its keys


def _dicts_of_tensors(content: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], State]]:
    if isinstance(content, Mapping) and len(keys) <= MOST_NESTING:
        named = {key: value for key, value in content.items() if isinstance(key, str)}
        if len(named) == len(content) and any(isinstance(value, Tensor) for value in named.values()):
            yield keys, content
        for key, value in named.items():
            yield from _dicts_of_tensors(value, (*keys, key))


def _without_prefix(state: State, own: Collection[str]) -> State:
    """Such as Lightning's `model.`. Only one that every key has is taken off, so that no weight is passed over."""
    forms = [state]
    while all("." in key for key in forms[-1]) and len({key.partition(".")[0] for key in forms[-1]}) == 1:
        forms.append({key.partition(".")[2]: value for key, value in forms[-1].items()})
    return max(forms, key=lambda form: sum(key in own for key in form))

"""Networks that were saved without gensweep, and the means to import them in this process."""

import json
import runpy
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.nn import functional as F

from gensweep.orchestrator.cli import main

# The images are uint8 with the channels last, which a sweep would standardise and transpose.
PARTS = """\
import torch
from torch import nn


class Network(nn.Module):
    def __init__(self, width, activation):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(12, width), nn.BatchNorm1d(width), nn.Linear(width, 3)
        self.activation = getattr(torch, activation)

    def forward(self, images):
        assert images.dtype == torch.uint8 and images.shape[1:] == (2, 2, 3)
        return self.last(self.activation(self.norm(self.first(images.flatten(1) / 64))))


def network(width=5, activation="relu"):
    return Network(width, activation)


def data(count=40):
    draws = torch.Generator().manual_seed(1)
    images = torch.randint(256, (70, 2, 2, 3), generator=draws, dtype=torch.uint8)
    labels = torch.randint(3, (70,), generator=draws)
    return images[:count], labels[:count], images[40:], labels[40:]
"""


class Folder:
    """The working directory, with parts.py, and a.pt, b.pt and c.pt of three networks."""

    def __init__(self, path, capsys):
        self.path, self.store, self._capsys = path, path / "store", capsys
        (path / "parts.py").write_text(PARTS)
        self.parts = runpy.run_path(str(path / "parts.py"))
        self.networks = {name: self.save(name, seed) for seed, name in enumerate("abc")}

    def save(self, name, seed, **arguments):
        torch.manual_seed(seed)
        network = self.parts["network"](**arguments)
        network(self.parts["data"]()[0])  # so that batch norm has statistics of its own
        torch.save(network.state_dict(), self.path / f"{name}.pt")
        return network.eval()

    def run(self, *words, status=0):
        self._capsys.readouterr()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, words)))
        for number, handler in handlers.items():
            signal.signal(number, handler)
        output = "".join(self._capsys.readouterr())
        assert ended.value.code == status, output
        return output

    def imports(self, table, *flags, status=0):
        Path("manifest.csv").write_text(table)
        functions = ["--model", "parts.py:network", "--dataset", "parts.py:data"]
        return self.run("import", "manifest.csv", "--store", self.store, *functions, *flags, status=status)

    def measures(self, *words, status=0):
        return self.run("measure", self.store, *words, "--code", "parts.py", "--no-ray", status=status)

    @property
    def manifest(self):
        return json.loads((self.store / "store.json").read_text())

    @property
    def ids(self):
        return [run["run_id"] for run in self.manifest["runs"]]

    def rows(self):
        return pd.read_parquet(self.store / "runs").set_index("run_id").loc[self.ids]

    def values(self):
        return pd.read_parquet(self.store / "measures").set_index(["run_id", "measure"])

    @torch.no_grad()
    def scores(self, network, **arguments):
        """By a plain loop: the training loss and accuracy, and then the test set's."""
        tensors, found = self.parts["data"](**arguments), []
        for inputs, targets in (tensors[:2], tensors[2:]):
            outputs = network(inputs)
            found += [F.cross_entropy(outputs, targets).item(), (outputs.argmax(1) == targets).double().mean().item()]
        return pytest.approx(found, rel=1e-5)

    def stored_scores(self):
        return self.rows()[["train_loss", "train_accuracy", "test_loss", "test_accuracy"]].to_numpy().tolist()

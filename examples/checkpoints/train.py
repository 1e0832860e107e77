"""A plain PyTorch loop. `python train.py FOLDER` saves 12 networks there, and a manifest of them."""

import csv
import itertools
import sys
from pathlib import Path

import torch
from digits import data, network
from torch.nn import functional as F

EPOCHS, BATCH_SIZE = 15, 32

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
inputs, targets, test_inputs, test_targets = data()


@torch.no_grad()
def accuracy(model, inputs, targets):
    return (model.eval()(inputs).argmax(1) == targets).double().mean().item()


rows = []
for width, lr, seed in itertools.product([16, 64], [0.001, 0.003, 0.01], [0, 1]):
    name = f"width{width}-lr{lr}-seed{seed}"
    torch.manual_seed(seed)
    model = network(width)
    torch.save(model.state_dict(), folder / f"{name}-initial.pt")
    optimizer = torch.optim.Adam(model.parameters(), lr)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(inputs)).split(BATCH_SIZE):
            optimizer.zero_grad()
            F.cross_entropy(model(inputs[batch]), targets[batch]).backward()
            optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, folder / f"{name}.pt")
    rows.append(
        {
            "checkpoint": f"{name}.pt",
            "initial": f"{name}-initial.pt",
            "model.width": width,
            "lr": lr,
            "batch_size": BATCH_SIZE,
            "seed": seed,
            "train_accuracy": accuracy(model, inputs, targets),
            "test_accuracy": accuracy(model, test_inputs, test_targets),
        }
    )

with open(folder / "manifest.csv", "w", newline="") as file:
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(rows)

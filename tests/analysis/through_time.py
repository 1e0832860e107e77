"""A table with values through training, as someone else's program might write it."""

import numpy as np
import pandas as pd

EPOCHS = [0, 1, 2, 4, 8, 16]


def runs():
    """`margin` falls with the gap from epoch 4 on, and `fading` rises with it at epochs 1 and 2 only."""
    random = np.random.default_rng(3)
    table = pd.DataFrame({"lr": np.repeat([0.1, 0.2, 0.4, 0.8], 6), "width": [1, 2, 3, 4, 5, 6] * 4})
    table["epochs"], gap = [8, 16, 40] * 8, random.uniform(0.1, 0.5, 24)
    table = table.assign(gap=gap, train_accuracy=1.0, test_accuracy=1 - gap)

    def at(epoch):
        noise = random.normal(size=(3, 24)) / 50
        return {
            "margin": noise[0] - gap * (epoch >= 4),
            "noise": noise[1],
            "fading": noise[2] + gap * (epoch in (1, 2)),
        }

    table = table.assign(**at(99))
    for epoch in EPOCHS:
        scores = {"train_accuracy": epoch / 17, "test_accuracy": (1 - gap) * epoch / 17, "gap": gap * epoch / 17}
        for name, values in (at(epoch) | scores).items():
            table[f"{name}@{epoch}"] = np.where(table.epochs > epoch, values, np.nan)
    table["epochs@loss=0.1"] = np.where(table.index < 4, np.nan, 5 + table.index % 3)
    table["margin@loss=0.1"] = np.where(table.index < 4, np.nan, at(5)["margin"])
    return table

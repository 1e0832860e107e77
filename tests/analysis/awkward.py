"""A table with awkward names. Its first measure follows the gap, and its second is unrelated to it."""

import pandas as pd

from gensweep.analysis.options import ReportOptions

SIGNAL, NOISE = "<img src=x.png> $\\frac{a}$ & b_c%", '=SUM(A1) | *[x]* "é" τ 中 ~^#'
GROUPS = ["../Up", "[up]"]
HPARAMS = ("@rate", "</style>")
OPTIONS = ReportOptions(hparams=HPARAMS, measures=(SIGNAL, NOISE))


def runs():
    rows = [
        {"group": group, "state": "converged", "gap": k / 20, SIGNAL: -k, NOISE: abs(k - 5.5)}
        | dict(zip(HPARAMS, (k % 3, ["-x", "+y"][k % 2]), strict=True))
        | {
            "epochs": 9,
            f"{SIGNAL}@0": k % 5,
            f"{SIGNAL}@3": -k,
            f"{NOISE}@3": k % 2,
            "test_acc@0": 0.1,
            "test_acc@3": 0.5,
        }
        for group in GROUPS
        for k in range(12)
    ]
    return pd.DataFrame([*rows, rows[0] | {"state": "diverged", "gap": None}])

"""How well each measure predicts the gap in a rerun, beside how well it does in the published runs."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gensweep.analysis.data import THESIS_HPARAMS, THESIS_MEASURES, THESIS_STATISTICS
from gensweep.analysis.findings import remarks
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.scoring import score
from gensweep.analysis.options import ReportOptions
from gensweep.analysis.sources.frame import from_frame
from gensweep.analysis.study import make_study

_KEYS = list(THESIS_HPARAMS)
_TOPICS = {"tau_gap": "tau_gap", "ncmi_min": "ncmi", "ncmi_mean": "ncmi"}
_SIDES = {"rerun": "", "appendix": "_published"}  # and the suffix of their columns among the matched runs
_ENDS = ("", "_low", "_high")
_ESTIMATES = [side + end for side in _SIDES for end in _ENDS]


def scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Both sides are scored alike, on the same configurations. `printed` is what the thesis's own tables say."""
    columns = ["group", "measure", "statistic", "runs", *_ESTIMATES, "printed", "reason"]
    return pd.DataFrame(_rows(runs), columns=columns).astype(dict.fromkeys(_ESTIMATES, float))


def _rows(runs: pd.DataFrame) -> Iterable[dict[str, Any]]:
    if "gap" not in runs:
        return
    printed = pd.read_csv(THESIS_STATISTICS).set_index(["group", "measure"]).to_dict("index")
    for group, members in runs.groupby("group", sort=False):
        for measure in filter(members.__contains__, THESIS_MEASURES):
            rerun = members.dropna(subset=["gap", measure])
            once = rerun.drop_duplicates(_KEYS)  # several seeds repeat one published run, which counts once
            if len(once) < 2:
                continue
            sides = {"rerun": _score(rerun, measure, "rerun"), "appendix": _score(once, measure, "appendix")}
            for statistic, topic in _TOPICS.items():
                row = {"group": group, "measure": measure, "statistic": statistic, "runs": len(rerun)}
                row |= {side + end: found.get(statistic + end) for side, found in sides.items() for end in _ENDS}
                row |= {"printed": printed[group, measure][statistic]}
                yield row | {"reason": "; ".join(_reasons(sides, topic))}


def _score(runs: pd.DataFrame, measure: str, side: str) -> dict[str, Any]:
    values = {name: runs[name + _SIDES[side]] for name in ("gap", measure)}
    table = runs[_KEYS].assign(**values, seed=runs.groupby(_KEYS).cumcount())
    (group,) = make_study(from_frame(table), ReportOptions()).groups
    row, _ = score(GroupArrays.of(group), group.measures[measure].to_numpy(float))
    return row.finished()


def _reasons(sides: dict[str, dict[str, Any]], topic: str) -> Iterable[str]:
    for side, found in sides.items():
        about = remarks(found["reason"])
        if whys := [about[each] for each in (topic, "intervals") if each in about]:
            yield f"{side}: {', and '.join(whys)}"

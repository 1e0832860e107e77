"""The largest study that is examined."""

from gensweep.analysis.errors import AnalysisError
from gensweep.analysis.study import Study

MOST_RUNS = 20_000  # in one group
MOST_WORK = 6_000_000  # Σ over groups of runs × (measures + hyper-parameters) × (hyper-parameters + 1)
# A measure at a snapshot adds only the runs.
_LEAST_CHARGE = 100  # a small group takes more draws, so it costs as much as one of this many runs


def require_manageable(study: Study) -> None:
    work = 0
    for group in study.groups:
        if len(group.gap) > MOST_RUNS:
            raise AnalysisError(
                f"Group {group.name!r} has {len(group.gap):,} runs and the limit is {MOST_RUNS:,}; "
                "split it with --group, or give a sample of its runs."
            )
        hparams = int((group.hparams.nunique() > 1).sum())
        work += max(len(group.gap), _LEAST_CHARGE) * (len(group.measures.columns) + hparams) * (hparams + 1)
        work += max(len(group.gap), _LEAST_CHARGE) * sum(len(each.at) for each in group.trajectories.measures)
    if work > MOST_WORK:
        raise AnalysisError(
            f"The study is {work / MOST_WORK:.1f} times the limit on groups × runs × measures × hyper-parameters; "
            "choose fewer with --measures and --hparams, or a --group with fewer values."
        )

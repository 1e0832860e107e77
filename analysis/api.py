"""`gensweep.load` and `gensweep.evaluate`. Both import pandas only when they are called."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gensweep.analysis.options import ReportOptions
from gensweep.progress import progress_bar

if TYPE_CHECKING:
    import pandas as pd

    from gensweep.analysis.evaluation import Evaluation


def load(source: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, all_runs: bool = False) -> pd.DataFrame:
    """Read the runs of a sweep, or any table of runs, as a DataFrame.

    Args:
        source: a store's folder; a CSV, TSV, xlsx, Parquet or JSON file with a row a run; or "thesis" for the published
            runs that ship with gensweep. It may be a URI such as "s3://bucket/sweep". A list of stores is read as the
            store that `gensweep merge` would make of them.
        all_runs: whether to add a store's results of earlier sweeps to those of the last one.

    Returns:
        A row for each run of each group, whether it has a result or not. For a store the columns are `run_id`, `group`,
        the settings, outcomes such as `state` and `gap`, and the measures. The frame remembers which is which, also
        when you select rows, so `evaluate` needs no more arguments. Notes on what is missing are logged as warnings.

    Raises:
        gensweep.AnalysisError: if the source does not exist or cannot be read. The message says what to do.

    Example:
        >>> runs = gensweep.load("runs/demo")
        >>> runs.groupby("lr").gap.mean()
    """
    from gensweep.analysis.reading import read_sources
    from gensweep.analysis.sources.frame import to_frame
    from gensweep.analysis.sources.location import locate

    addresses = [source] if isinstance(source, str | os.PathLike) else source
    found = read_sources([locate(os.fspath(address)) for address in addresses], all_runs)
    _tell(found.notes)
    return to_frame(found)


def evaluate(
    runs: pd.DataFrame,
    *,
    gap: str = "gap",
    hparams: str | Sequence[str] = (),
    measures: str | Sequence[str] = (),
    group: str | None = None,
    test_size: int | None = None,
    older_versions: bool = False,
    as_published: bool = False,
    converged_only: bool = False,
    epoch_columns: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    beyond: str | Sequence[str] = (),
    thesis_tables: bool = False,
) -> Evaluation:
    """Score how well each measure predicts the gap, as `gensweep report` does, but without writing anything.

    It shows a progress bar in a notebook or a terminal. What it had to assume is logged as warnings.

    Args:
        runs: a row a run, from `load` or from anywhere else.
        gap: what the measures should predict: a column, or one minus another, as "train_acc-test_acc".
        hparams: the hyper-parameters, as names or globs. By default a sweep's axes, or the settings that vary.
        measures: the columns to score, as names or globs. By default all measures.
        group: a column whose values are each scored by themselves. By default `group`, if there is one.
        test_size: a table's number of test examples, for the robust sign error. A store knows its own.
        older_versions: whether to score the older versions of edited measures too, such as `mine[code=3f2a…]`.
        as_published: whether to compute NCMI as the thesis did, which depends on the order of the rows.
        converged_only: whether to leave out runs that missed their milestone.
        epoch_columns: which columns such as `margin@2` hold a value at an epoch, as names or globs, or "none". By
            default all but those that look like something else, such as `recall@10`.
        where: a condition that runs must meet, or several, as "train_accuracy>0.95 and lr in (0.1, 0.01)". A run with
            an empty cell there is left out. The text is never executed.
        beyond: columns that `partial_rho` allows for besides the hyper-parameters. With "train_loss", a measure gets
            no credit for spotting unfinished runs.
        thesis_tables: whether `summary` gives the thesis's verdicts even for a study without its groups.

    Returns:
        The findings. `statistics` is a DataFrame with a row a group and measure: Kendall's τ against the gap
        (`tau_gap`), what it adds to the hyper-parameters (`partial_rho`), NCMI and others, with intervals and chance
        levels, and a `reason` for any NaN. `summary` is a list of sentences. With a row a group, `baselines` has the τ
        of all the hyper-parameters together, `ceilings` the τ that a perfect measure could expect, and `next_runs` what
        to run next. With columns such as `margin@2`, `trajectories` has τ against the final gap at each epoch, and
        `onsets` the first epoch from which it stays beyond chance.
        The other fields are `rivals`, `by_hparam`, `leaders`, `verdicts`, `capacity_tests` and `tables`.
        `figures` gives the report's figures by name, as matplotlib Figures.

    Raises:
        gensweep.AnalysisError: if a name matches no column, a cell that is needed is no number, a condition cannot be
            read, no run is left, a group mixes gaps that cannot be ranked together, or the study is too large.

    Example:
        >>> findings = gensweep.evaluate(gensweep.load("thesis"), measures="sotl*")
        >>> findings.statistics[["group", "measure", "tau_gap"]]
    """
    from gensweep.analysis.evaluation import Evaluation
    from gensweep.analysis.findings import examine
    from gensweep.analysis.sources.frame import from_frame
    from gensweep.analysis.study import make_study
    from gensweep.analysis.thesis.examination import with_thesis

    options = ReportOptions(
        gap=gap,
        hparams=_several(hparams),
        measures=_several(measures),
        group=group,
        test_size=test_size,
        older_versions=older_versions,
        as_published=as_published,
        converged_only=converged_only,
        epoch_columns=_several(epoch_columns),
        where=_several(where),
        beyond=_several(beyond),
        thesis_tables=thesis_tables,
    )
    study = make_study(from_frame(runs), options)
    _tell(study.notes)
    with progress_bar(desc="Statistics", unit="step") as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        return Evaluation(**vars(with_thesis(study, examine(study, advance))), _study=study)


def _several(texts: str | Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def _tell(notes: list[str]) -> None:
    """With no report to hold them, assumptions must still be seen."""
    for note in notes:
        logging.getLogger("analysis").warning("%s", note)  # the name that users' programs know

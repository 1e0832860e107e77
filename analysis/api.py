"""`gensweep.load` and `gensweep.evaluate`. Both import pandas only when they are called."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gensweep.analysis.options import ReportOptions

if TYPE_CHECKING:
    import pandas as pd

    from gensweep.analysis.findings import Findings


def load(source: str | os.PathLike[str], *, all_runs: bool = False) -> pd.DataFrame:
    """The runs of a store, a table or "thesis": a row for each run of each group, whether it has a result or not."""
    from gensweep.analysis.sources import read_source
    from gensweep.analysis.sources.frame import to_frame
    from gensweep.analysis.sources.location import locate

    found = read_source(locate(os.fspath(source)), all_runs)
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
    as_published: bool = False,
    converged_only: bool = False,
) -> Findings:
    """The statistics that `gensweep report` gives for these runs. The arguments are its flags; nothing is written."""
    from gensweep.analysis.findings import examine
    from gensweep.analysis.sources.frame import from_frame
    from gensweep.analysis.study import make_study

    options = ReportOptions(
        gap=gap,
        hparams=(hparams,) if isinstance(hparams, str) else tuple(hparams),
        measures=(measures,) if isinstance(measures, str) else tuple(measures),
        group=group,
        test_size=test_size,
        as_published=as_published,
        converged_only=converged_only,
    )
    study = make_study(from_frame(runs), options)
    _tell(study.notes)
    return examine(study)


def _tell(notes: list[str]) -> None:
    """With no report to hold them, assumptions must still be seen."""
    for note in notes:
        logging.getLogger(__name__).warning("%s", note)

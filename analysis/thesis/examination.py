"""The thesis's part of a study's findings."""

from dataclasses import replace

import pandas as pd

from gensweep.analysis.data import THESIS_GROUPS
from gensweep.analysis.findings import Findings
from gensweep.analysis.findings.sample import GroupArrays
from gensweep.analysis.findings.schema import VERDICTS, frame
from gensweep.analysis.study import Study
from gensweep.analysis.thesis.against_control import against_control
from gensweep.analysis.thesis.speed import with_tau_tse_ema
from gensweep.analysis.thesis.tables import across_groups, group_tables, within_learning_rates
from gensweep.analysis.thesis.verdicts import judge, summarise_verdicts


def with_thesis(study: Study, findings: Findings) -> Findings:
    """Fill in `tau_tse_ema`, the verdicts and the tables. Programs read those for any study, shown or not."""
    arrays = [GroupArrays.of(group) for group in study.groups]
    pairs = list(zip(study.groups, arrays, strict=True))
    statistics = with_tau_tse_ema(findings.statistics, pairs, are_rivals=False)
    verdicts = frame([row for pair in pairs for row in judge(*pair)], VERDICTS)
    said = list(summarise_verdicts(verdicts)) if _tells_verdicts(study, verdicts) else []
    if study.options.thesis_tables and verdicts.empty:
        said.append("The thesis's verdicts are left out: they need the measure tse_ema, which these runs lack.")
    return replace(
        findings,
        statistics=statistics,
        rivals=with_tau_tse_ema(findings.rivals, pairs, are_rivals=True),
        verdicts=verdicts,
        tables=[
            *group_tables(study, statistics),
            *across_groups(statistics),
            *within_learning_rates(study, arrays),
            *against_control(study),
        ],
        summary=[*findings.summary, *said],
    )


def _tells_verdicts(study: Study, verdicts: pd.DataFrame) -> bool:
    """Unless they are asked for, the findings leave them out where no group of the thesis is large enough for one."""
    is_asked = study.options.thesis_tables or study.options.against == "thesis"
    return is_asked or (study.has_thesis_groups and verdicts.holds[verdicts.group.isin(THESIS_GROUPS)].notna().any())

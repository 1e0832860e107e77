"""The findings as a colleague would tell them: the answer first, then what qualifies it, then what to do next."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from gensweep.analysis.findings.capacity_tests import summarise_capacity
from gensweep.analysis.findings.onsets import summarise_onsets
from gensweep.analysis.findings.recommendation import beyond_what, most_reliable, recommend, target
from gensweep.analysis.findings.schema import Findings
from gensweep.analysis.findings.small_groups import describe_small, set_aside, without
from gensweep.analysis.findings.weak_spots import describe_wrong_sign
from gensweep.analysis.study import Study
from gensweep.analysis.study.schema import in_group, is_enough
from gensweep.analysis.wording import counted, listed


def summarise(findings: Findings, study: Study) -> list[str]:
    small = set_aside(findings.statistics, study)
    scored = without(findings.statistics, small).dropna(subset="tau_gap")
    chosen = most_reliable(findings.statistics, study)
    answer: list[str] = []
    details: list[str] = []
    if len(chosen):
        answer = recommend(chosen, findings, study)
        details = [*_wrong_sign(chosen, findings), *_others(chosen, scored, study), *_leads(chosen, findings)]
    elif len(scored):
        answer = list(nothing_to_use(scored, findings, study))
    elif len(findings.statistics) or findings.onsets.empty:
        answer = ["No measure could be scored: that takes two runs that differ in it and in the gap."]
    sizes = {group.name: len(group.gap) for group in study.groups}
    return [
        *answer,
        *study.warnings,
        *filter(None, [describe_small(small, study)]),
        *_bins(findings.rivals, study),
        *summarise_capacity(findings.capacity_tests),
        *summarise_onsets(findings.onsets, findings.trajectories, sizes, study.options.gap),
        *_before_training(findings, study),
        *details,
        *_adding(scored, chosen, study),
        *_noise(without(findings.ceilings, small)),
        *_against_direction(scored, study),
    ]


def _before_training(findings: Findings, study: Study) -> Iterator[str]:
    """Runs with one seed start from related weights, so a τ at epoch 0 can have either sign under another."""
    one_seed = [group.name for group in study.groups if (group.seeds.nunique() == 1).all() and len(group.seeds.columns)]
    real = pd.concat([findings.onsets, findings.trajectories[findings.trajectories.beats_chance]])
    untrained = real.measure[real.group.isin(one_seed) & real.epoch.isin([0])].unique()
    if len(untrained):
        yield (
            f"The result at epoch 0 for {listed(untrained)} rests on the initial weights of a single seed. "
            "Check it with more seeds."
        )


def nothing_to_use(scored: pd.DataFrame, findings: Findings, study: Study) -> Iterator[str]:
    if scored.beats_chance.any():
        names = listed(_strongest(scored[scored.beats_chance]).measure.unique())
        yield f"Only measures that seem to see the test set beat chance, and they cannot stand in for it: {names}."
        return
    tried = counted(scored.measure.nunique(), "measure")
    yield f"No measure ranks the gap better than chance, allowing for the {tried} tried."
    advice = findings.next_runs[findings.next_runs.advice == "nothing_beats_chance"]
    yield advice.sentence[advice.configurations.idxmax()]  # the largest group is the nearest to showing something
    rivals = findings.baselines[findings.baselines.tau_hparams_low > 0].sort_values("tau_hparams")
    if len(rivals):
        best = rivals.iloc[-1]
        where = f" in {best.group}" if len(study.groups) > 1 else ""
        yield f"Together the hyper-parameters reach τ = {best.tau_hparams:.2f}{where}, so there may be more to find."


def _bins(rivals: pd.DataFrame, study: Study) -> Iterator[str]:
    """On a grid a hyper-parameter's own least NCMI is 0. What a binned one gets is the yardstick for the measures."""
    binned = [(group.name, name) for group in study.groups for name in group.binned]
    rows = rivals[rivals.set_index(["group", "measure"]).index.isin(binned)].dropna(subset="ncmi_min")
    if len(rows):
        names, top = rows.measure.unique(), rows.loc[rows.ncmi_min.idxmax()]
        yield (
            f"{listed(names)} {'is' if len(names) == 1 else 'are'} binned, and a measure can beat chance in NCMI just "
            f"by following a setting within its bins: {top.measure} itself has a least NCMI of {top.ncmi_min:.2f}"
            f"{in_group(top.group, study.groups)}. Only the test of partial ρ shows whether a measure knows more."
        )


def _wrong_sign(chosen: pd.DataFrame, findings: Findings) -> Iterator[str]:
    """Of the recommended measure."""
    if len(failing := chosen[chosen.wrong_sign_along != ""]):
        yield describe_wrong_sign(failing.iloc[0], findings.by_hparam)


def _others(chosen: pd.DataFrame, scored: pd.DataFrame, study: Study) -> Iterator[str]:
    measure, real = chosen.measure.iloc[0], _strongest(scored[scored.beats_chance])
    usable, groups = real[~real.measure.isin(study.held_out)], scored.group.unique()
    if len(others := usable.measure[usable.measure != measure].unique()):
        copies = set(others)
        for group in chosen.group:
            copies &= set(scored.measure[(scored.group == group) & (scored.near_copy_of == measure)])
        sentence = f"{listed(others)} also {'beats' if len(others) == 1 else 'beat'} chance"
        sentence += " in some group" if len(groups) > 1 else ""
        if copies:
            are = "is a near copy" if len(copies) == 1 else "are near copies"
            sentence += f"; {listed([name for name in others if name in copies])} {are} of {measure}"
        yield f"{sentence}."
    if barren := [group for group in groups if group not in set(real.group)]:
        yield f"No measure's τ beats chance in {listed(barren)}."
    better = real[real.tau_gap.abs() > chosen.tau_gap.abs().max()]
    sizes = {group.name: len(group.gap) for group in study.groups}
    for row in better[~better.measure.isin(study.held_out)].head(1).itertuples():
        if not is_enough(row.runs, sizes[row.group]):
            few = f"only {row.runs} of {sizes[row.group]} runs have it"
            yield f"{row.measure} scores higher (τ = {row.tau_gap:.2f}), but {few}."
    if len(names := better.measure[better.measure.isin(study.held_out)].unique()):
        score, they = ("scores", "it seems") if len(names) == 1 else ("score", "they seem")
        yield f"{listed(names)} {score} higher than {measure}, but {they} to see the test set."


def _leads(chosen: pd.DataFrame, findings: Findings) -> Iterator[str]:
    """Where the recommended measure is the best: whether that is settled, and else what would settle it."""
    measure, advice = chosen.measure.iloc[0], findings.next_runs
    leading = advice[advice.group.isin(chosen.group) & (advice.best == measure) & (advice.other != "")]
    if len(leading):
        strength = chosen.set_index("group").tau_gap.abs()
        yield leading.sentence[leading.group.map(strength).idxmax()]


def _adding(scored: pd.DataFrame, chosen: pd.DataFrame, study: Study) -> Iterator[str]:
    adding = scored[scored.adds_to_hparams & ~scored.measure.isin(study.held_out)]
    others = _strongest(adding[~adding.measure.isin(chosen.measure)], "partial_rho")
    if len(others):
        top, count = others.iloc[0], others.measure.nunique()
        figure = f"a correlation of {top.partial_rho:.2f} beyond them"
        figure += f" in {top.group}" if scored.group.nunique() > 1 else ""
        if count == 1:
            also = "also " if chosen.adds_to_hparams.any() else ""
            yield f"{top.measure} {also}adds to {beyond_what(top)}, with {figure}."
        else:
            yield (
                f"{count} {'other ' if len(chosen) else ''}measures add to {beyond_what(top)}; "
                f"{top.measure} adds the most, with {figure}."
            )
    if len(adding):
        yield "A measure can seem to add to the hyper-parameters just by following an interaction between them."
        if any(group.binned for group in study.groups):
            yield "So can one that shares a sudden jump with the gap, within a bin of one of them."
        if "train_loss" in study.runs and not study.options.beyond:
            yield "It can also do so by spotting unfinished runs; --beyond train_loss allows for that."


def _noise(ceilings: pd.DataFrame) -> Iterator[str]:
    noisy = ceilings[ceilings.noise_dominates]
    if len(noisy) == 1:
        yield noisy.sentence.iloc[0]
    elif len(noisy):
        yield (
            f"Noise dominates in {listed(noisy.group)}: "
            f"even a perfect measure could expect at most τ = {noisy.ceiling.max():.2f} there."
        )


def _against_direction(scored: pd.DataFrame, study: Study) -> Iterator[str]:
    """Measures that go the wrong way in the same groups share a sentence. Past three, the sentences become one."""
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for measure, rows in scored[scored.against_direction].groupby("measure", sort=False):
        alike[rows.direction.iloc[0], tuple(rows.group)].append(str(measure))
    if len(alike) > 3:
        names = listed(_strongest(scored[scored.against_direction]).measure.unique(), 8)
        yield f"In some group, {names} beat chance with the opposite sign to the one that they are meant to have."
        return
    for (direction, groups), measures in alike.items():
        meant, found = ("rise", "falling") if direction == "rises" else ("fall", "rising")
        are, beat = ("is", "beats") if len(measures) == 1 else ("are", "beat")
        where = f" in {listed(groups)}" if scored.group.nunique() > 1 else ""
        names = listed(measures, 8)
        yield f"{names} {are} meant to {meant} as {target(study)} grows, but {beat} chance by {found}{where}."


def _strongest(rows: pd.DataFrame, statistic: str = "tau_gap") -> pd.DataFrame:
    return rows.sort_values(["measure", "group"]).sort_values(statistic, key=lambda each: -each.abs(), kind="stable")

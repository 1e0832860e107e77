"""What the page says in each group, and how it arranges many measures."""

from dataclasses import replace

import pandas as pd
import pytest

import gensweep
from gensweep.analysis.output.conclusions import conclusions, near_copies, wrong_signs
from gensweep.analysis.output.families import by_family
from tests.analysis.many_measures import BEST, FALLING, LONG, SPACED, few, many, runs
from tests.analysis.stores import Store


def test_leaders_are_compared_only_where_a_measure_beats_chance():
    said = {name: pd.DataFrame({"group": ["all"], "sentence": [name]}) for name in ("ceilings", "next_runs")}
    findings, (group,) = replace(few(), **said), few()._study.groups
    assert conclusions(findings, group, frozenset()) == [*findings.leaders.sentence, "ceilings", "next_runs"]
    luckless = replace(findings, statistics=findings.statistics.assign(beats_chance=False))
    assert len(luckless.leaders) and conclusions(luckless, group, frozenset()) == ["ceilings", "next_runs"]


def test_no_lead_is_claimed_for_a_best_measure_that_sees_the_test_set():
    held_out = "sign_stiffness_test_test"
    findings = gensweep.evaluate(runs()[["lr", "width", "gap", FALLING]].assign(**{held_out: runs().gap}))
    (group,) = findings._study.groups
    assert findings.leaders.set_index("against").best["second"] == held_out
    assert any(held_out in sentence for sentence in conclusions(findings, group, frozenset()))
    assert not any(held_out in sentence for sentence in conclusions(findings, group, findings._study.held_out))


def test_wrong_signs_go_by_hyper_parameter_and_near_copies_by_their_original():
    assert list(few().statistics.measure) == [SPACED, LONG, FALLING, BEST]
    statistics = few().statistics.assign(
        wrong_sign_along=["", "", "lr,width", "width"], near_copy_of=["", BEST, BEST, ""]
    )
    assert wrong_signs(statistics, few()._study.groups[0]) == [
        f"Along lr: {FALLING}.",
        f"Along width: {BEST}, {FALLING}.",
    ]
    assert near_copies(statistics) == [f"{FALLING}, {LONG} are near copies of {BEST}."]


@pytest.fixture
def stored(tmp_path):
    """Only `entropy` follows the gap. `margin` is the user's own, and `log_l3_capacity` only sounds built in."""
    store = Store(tmp_path / "store", {"all": ["lr"]})
    columns = [("tse_ema", {"ema_gamma": gamma}) for gamma in (0.5, 0.9)] + [("sotl", {}), ("vc_bound", {})]
    columns += [("margin", {"code": "a"}), ("log_l3_capacity", {"code": "b"})]
    columns += [("entropy", {"code": "c", "temperature": temperature}) for temperature in range(7)]
    for number in range(10):
        store.plan(number, "all", measures=[], lr=number)
        store.finish(number, number / 100, "all", lr=number)
        values = [-number if name == "entropy" else 7 * number % 10 for name, _ in columns]
        rows = zip(columns, values, strict=True)
        store.measure(number, *({"measure": name, "settings": each, "value": value} for (name, each), value in rows))
    return gensweep.evaluate(gensweep.load(store.path))


def test_families_are_the_registrys_and_the_stores(stored):
    families = by_family(stored._study, stored.statistics)
    assert {family.title: [row[0].text for row in family.table.rows] for family in families} == {
        "Variants of entropy": [f"entropy[temperature={temperature}]" for temperature in range(7)],
        "Built-in measures of the family “thesis”": ["sotl", "tse_ema[ema_gamma=0.5]", "tse_ema[ema_gamma=0.9]"],
        "Built-in measures of the family “capacity”": ["vc_bound"],
        "Other measures": ["log_l3_capacity", "margin"],
    }
    assert families[0].outline == "7 measures, 7 beyond chance; the best is entropy[temperature=0], with τ = -1.00"
    assert all(family.outline.endswith("none beyond chance") for family in families[1:])
    assert by_family(stored._study, stored.statistics[:12]) == []


def test_no_family_is_guessed_from_a_tables_names():
    statistics = many().statistics
    statistics["measure"] = statistics.measure.str.replace(r"filler_(\d+)", r"filler[k=\1]", regex=True)
    assert by_family(few()._study, statistics) == []

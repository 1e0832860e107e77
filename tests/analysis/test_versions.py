"""Only the newest version of a measure is scored. In these stores the gap rises with a run's number."""

import json

import pandas as pd
import pytest

import gensweep
from tests.analysis.stores import Store

RUNS = range(8)
OWN_NETWORK = {"model.code": "net"}


def mine(code, value, **settings):
    return {"measure": "mine", "settings": {"code": code, **settings}, "value": value}


def margin(value, **settings):
    return {"measure": "margin", "settings": settings, "value": value}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store", {"control": ["lr"]})
    for number in RUNS:
        store.plan(number, measures=[], lr=number)
        store.finish(number, number / 100, lr=number)
        store.measure(number, mine("aaaa", -number), mine("bbbb", number))
        store.snapshots(number, {"epoch": 2})
        store.measure_early(
            number, mine("aaaa", -10.0 * number) | {"epoch": 2}, mine("bbbb", 10 * number) | {"epoch": 2}
        )
    return store


def name_last(store, **turns):
    store.file("versions.json").write_text(json.dumps({"named": {"mine": turns}}))


def taus(runs, **choices):
    found = gensweep.evaluate(runs, **choices).statistics
    return dict(zip(found.measure, found.tau_gap.round(6), strict=True))


def test_an_older_version_reaches_runs_csv_and_nothing_else(store, command, tmp_path):
    for source, out in ((store.path, tmp_path / "first"), (tmp_path / "first/runs.csv", tmp_path / "again")):
        printed = " ".join(command(source, "--out", out).output.split())
        assert "Older versions, which are not scored: mine[code=aaaa]." in printed
        found = pd.read_csv(out / "statistics.csv")
        assert found.measure.tolist() == ["mine"] and found.tau_gap[0] == pytest.approx(1)
        runs = pd.read_csv(out / "runs.csv")
        assert list(runs["mine"]) == list(runs["mine[code=bbbb]"]) == list(RUNS) == list(-runs["mine[code=aaaa]"])
        assert list(runs["mine@2"]) == list(-runs["mine[code=aaaa]@2"]) == list(10 * runs["mine"])
        mentions = {file.name: file.read_bytes().count(b"code=") for file in out.rglob("*.*")}
        assert {name for name, count in mentions.items() if count} == {"runs.csv", "report.html"}
        assert mentions["report.html"] == 1  # the note


@pytest.mark.parametrize("as_table", [False, True])
def test_a_flag_or_its_name_scores_it(store, as_table):
    runs = gensweep.load(store.path)
    if as_table:
        runs = pd.DataFrame(runs.to_dict("list"))
    assert taus(runs) == taus(runs, measures="mi*") == {"mine": 1}
    assert taus(runs, older_versions=True) == {"mine": 1, "mine[code=aaaa]": -1}
    assert taus(runs, measures=["mine[code=aaaa]", "mine[code=bbbb]"]) == {"mine[code=aaaa]": -1, "mine[code=bbbb]": 1}


def test_the_newest_is_the_one_that_was_named_last(store):
    name_last(store, aaaa=3, bbbb=2)
    runs = gensweep.load(store.path)
    assert taus(runs) == {"mine": -1} and runs["mine@2"].equals(runs["mine[code=aaaa]@2"])


def test_two_that_were_named_together_are_both_scored(store):
    name_last(store, aaaa=1, bbbb=1)
    runs = gensweep.load(store.path)
    assert taus(runs) == taus(pd.DataFrame(runs.to_dict("list"))) == {"mine[code=aaaa]": -1, "mine[code=bbbb]": 1}
    store.measure(0, mine("older", 5), mine("aaaa", 0), mine("bbbb", 0))
    runs = gensweep.load(store.path)
    assert taus(runs) == taus(pd.DataFrame(runs.to_dict("list"))) == {"mine[newest=aaaa]": -1, "mine[newest=bbbb]": 1}


@pytest.mark.parametrize("rows", [[], [mine("cccc", None)]], ids=["raised", "null"])
def test_an_edit_without_any_value_hides_nothing(store, caplog, rows):
    name_last(store, aaaa=1, bbbb=2, cccc=3)
    store.measure(0, mine("aaaa", 0), mine("bbbb", 0), *rows)
    assert taus(gensweep.load(store.path)) == {"mine": 1}
    assert "The newest version of mine has no value for any run, so an earlier one is scored (code=bbbb)" in caplog.text


def test_two_versions_never_share_a_column(store, caplog):
    store.measure(3, mine("aaaa", -3))
    assert gensweep.load(store.path)["mine"].isna().tolist() == [number == 3 for number in RUNS]
    assert "mine has no value for 1 run: only an older version was taken (1)." in caplog.text


def test_variants_by_settings_are_all_scored(store):
    for number in RUNS:
        store.measure(number, mine("aaaa", 0, k=1), mine("bbbb", number, k=1), mine("bbbb", -number, k=2))
        store.measure_early(number, mine("bbbb", number, k=1) | {"epoch": 2})
    runs = gensweep.load(store.path)
    assert taus(runs) == taus(pd.DataFrame(runs.to_dict("list"))) == {"mine[k=1]": 1, "mine[k=2]": -1}
    assert {"mine[code=aaaa,k=1]", "mine[code=bbbb,k=2]"} <= set(runs)


def test_a_built_in_measure_is_scored_as_it_is_until_it_is_taken_again(tmp_path, caplog):
    """Runs 0 to 3 have the user's network, the only kind for which version 2 differs."""
    store = Store(tmp_path / "store", {"control": ["lr"]})
    for number in RUNS:
        settings = OWN_NETWORK if number < 4 else {}
        store.plan(number, measures=["margin"], lr=number, **settings)
        store.finish(number, number / 100, lr=number, **settings)
        store.measure(number, margin(float(number)))
    assert gensweep.load(store.path)["margin"].tolist() == list(RUNS)
    assert "Corrected since the values of 4 runs were taken: margin." in caplog.text

    caplog.clear()
    for number in range(4):
        store.measure(number, margin(float(number)), margin(-1.0, version=2))
    runs = gensweep.load(store.path)
    assert runs["margin"].tolist() == [-1, -1, -1, -1, 4, 5, 6, 7] and not caplog.text
    assert runs["margin[version=1]"].dropna().tolist() == [0, 1, 2, 3]
    assert list(taus(runs)) == list(taus(pd.DataFrame(runs.to_dict("list")))) == ["margin"]

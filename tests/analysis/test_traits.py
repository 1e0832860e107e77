"""What measures declare. `python -m tests.analysis.test_traits` writes the analysis's table of the built-in ones."""

import pandas as pd
import pytest

import gensweep
from gensweep.analysis.data import MEASURE_TRAITS
from gensweep.analysis.sources.traits import built_in_families, built_in_traits, built_in_versions
from gensweep.worker.measures import MEASURES
from tests.analysis.stores import Store


def test_the_table_of_traits_is_the_registrys():
    assert built_in_traits() == {name: measure.traits for name, measure in MEASURES.items()}, __doc__
    assert built_in_families() == {name: measure.family for name, measure in MEASURES.items()}, __doc__
    assert built_in_versions() == {name: (m.version, m.own_network_version) for name, m in MEASURES.items()}, __doc__


def own(name, value):
    return {"measure": name, "value": value, "settings": {"code": name}}


@pytest.fixture
def store(tmp_path):
    """Every measure rises with the gap, but for `lucky`, which is noise."""
    store = Store(tmp_path / "store", {"control": ["lr"]})
    falls = {"direction": "falls"}
    store.declare(peek={"direction": "rises", "sees_test_set": True, "of_a_later_release": 1}, wrong=falls, lucky=falls)
    for number in range(10):
        store.plan(number, measures=[], lr=number)
        store.finish(number, number / 100, lr=number)
        store.measure(
            number,
            own("peek", number),
            own("wrong", number),
            own("lucky", 7 * number % 10),
            own("condition_mu", number),  # the user's, and not the built-in measure of that name
            {"measure": "margin", "value": number, "settings": {}},
            {"measure": "sotl", "value": number, "settings": {}},
        )
    return store


def test_the_report_says_what_sees_the_test_set_and_what_goes_against_its_direction(store, report):
    made = report(store.path)
    assert "These see the test set, and so cannot predict the gap without it: peek." in made.text
    assert "wrong and margin are meant to fall as the gap grows, but beat chance by rising." in made.text
    assert made.row("control", "lucky").tau_gap > 0
    assert made.statistics.measure[made.statistics.against_direction].tolist() == ["wrong", "margin"]


def test_no_direction_is_claimed_against_what_is_no_gap(store, report):
    made = report(store.path, "--gap", "test_accuracy")
    assert made.row("control", "sotl").tau_gap == -1 and made.row("control", "sotl").beats_chance
    assert not made.statistics.against_direction.any()


def test_traits_survive_loading_selecting_and_saving(store, tmp_path):
    gensweep.load(store.path)[1:].to_parquet(tmp_path / "runs.parquet")
    runs = pd.read_parquet(tmp_path / "runs.parquet")
    found = gensweep.evaluate(runs.assign(sign_stiffness_test_test=runs.gap)).statistics
    assert found.measure[found.against_direction].tolist() == ["wrong", "margin", "sign_stiffness_test_test"]
    assert found.measure[found.sees_test_set].tolist() == ["peek", "sign_stiffness_test_test"]


def test_a_tables_columns_have_the_traits_of_the_built_in_measures_that_they_name():
    rising = list(range(10))
    runs = pd.DataFrame(dict.fromkeys(["gap", "metrics.margin", "margin[x=1]", "my_margin"], rising))
    runs["sotl"] = rising[::-1]
    findings = gensweep.evaluate(runs)
    assert findings.statistics.direction.tolist() == ["falls", "falls", "", "rises"]
    assert findings.statistics.against_direction.tolist() == [True, True, False, True]
    assert "sotl is meant to rise as the gap grows, but beats chance by falling." in findings.summary


if __name__ == "__main__":
    table = pd.DataFrame([{"measure": name, **measure.traits._asdict()} for name, measure in MEASURES.items()])
    for column in ("version", "own_network_version", "family"):
        table[column] = [getattr(measure, column) for measure in MEASURES.values()]
    table.to_csv(MEASURE_TRAITS, index=False)

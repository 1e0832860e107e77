"""docs/tutorial.md, followed to the letter in an empty folder, with gensweep installed from a wheel."""

import re

import pandas as pd
import pytest

from tests.installing import ROOT, build_wheel, install, run

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"(?:Save\sthis\sas\s`(\S+)`:\n\n)?```(\w+)\n(.*?)```", PAGE, re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

pytestmark = pytest.mark.slow


def words_of(line):
    """Without the †, which another CPU's rounding can move on a borderline number."""
    return NUMBER.sub("#", line).replace("†", " ").split()


def numbers_of(line):
    return [float(number) for number in NUMBER.findall(line)]


def check_quotation(quoted, output):
    """Another CPU rounds otherwise, which over a training can move a number by 0.1."""
    for line in filter(None, quoted.splitlines()):
        alike = [numbers_of(other) for other in output.splitlines() if words_of(other) == words_of(line)]
        assert pytest.approx(numbers_of(line), abs=0.2, rel=0.1) in alike, f"{line}\nis not in\n{output}"


def check_answers(report):
    """What the page concludes. It says that other seeds agree, so none of this is a bound on one seed's luck."""
    runs = pd.read_csv(report / "runs.csv")
    assert list(runs.state) == ["converged"] * 36
    assert runs.gap.min() < 0.1 and runs.gap.max() > 0.4

    statistics = pd.read_csv(report / "statistics.csv", index_col="measure")
    ours, known = statistics.loc["fragility"], statistics.loc[["path_norm", "sotl"]]
    assert ours.beats_chance and ours.tau_gap > 0 and ours.direction == "rises"
    assert not ours.adds_to_hparams
    assert pd.read_csv(report / "baselines.csv").tau_hparams.item() > ours.tau_gap_high
    assert (known.tau_gap > ours.tau_gap - 0.03).all()  # sotl's lead is within another CPU's rounding
    assert (known.tau_gap_low < ours.tau_gap_high).all()

    onsets = pd.read_csv(report / "onsets.csv", index_col="measure").epoch
    assert onsets["sotl"] < onsets["fragility"] == 8 < onsets["path_norm"]

    assert ours.wrong_sign_along == "train_size"
    by_size = runs.groupby("train_size")[["gap", "fragility"]].mean()
    assert by_size.gap.is_monotonic_decreasing and by_size.fragility.is_monotonic_increasing
    assert runs.groupby("random_labels").fragility.mean().is_monotonic_increasing


def test_the_tutorial(tmp_path, tmp_path_factory):
    programs = install(build_wheel(tmp_path_factory.mktemp("wheel")), folder=tmp_path_factory.mktemp("installed"))
    output = ""
    for name, language, text in BLOCKS:
        if name:
            (tmp_path / name).write_text(text, encoding="utf-8")
        elif language == "sh":
            output = run("bash", "-ec", text, folder=tmp_path, programs=programs)
        elif language == "text":
            check_quotation(text, output)
        else:
            assert language == "latex"
            figure, table = re.findall(r"\\(?:includegraphics\S*?|input)\{(.+?)\}", text)
            assert (tmp_path / figure).read_bytes().startswith(b"%PDF")
            assert "fragility" in (tmp_path / f"{table}.tex").read_text()
    assert (tmp_path / "fragility.pdf").exists()
    check_answers(tmp_path / "paper")

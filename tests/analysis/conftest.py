import io
from dataclasses import dataclass

import pandas as pd
import pytest
import typer
from rich.console import Console
from typer.testing import CliRunner

from gensweep.analysis.cli import report as report_command
from gensweep.analysis.reporting import write_report
from tests.analysis import awkward


@dataclass
class Report:
    screen: str
    runs: pd.DataFrame
    statistics: pd.DataFrame

    @property
    def text(self):
        """What was printed, without the line breaks that the width put in."""
        return " ".join(self.screen.split())

    def row(self, group, measure):
        return self.statistics.set_index(["group", "measure"]).loc[group, measure]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(report_command)
    terminal = {"COLUMNS": "80", "FORCE_COLOR": None}
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), env=terminal, catch_exceptions=False)


@pytest.fixture
def report(command, tmp_path, monkeypatch):
    """The numbers alone. `command` draws the page and its figures too."""

    def run(source, *flags):
        out = tmp_path / "out"
        with monkeypatch.context() as patch:
            patch.setattr("gensweep.analysis.reporting.documents", lambda *_: {})
            result = command(source, "--out", out, *flags)
        assert result.exit_code == 0, result.output
        tables = (
            pd.read_csv(out / name, dtype={"run_id": str}, keep_default_na=False, na_values=[""])
            for name in ("runs.csv", "statistics.csv")
        )
        return Report(result.output, *tables)

    return run


@pytest.fixture
def refusal(command):
    def run(*words):
        result = command(*words)
        assert result.exit_code == 2
        assert result.output.count("\n") == 1
        return result.output

    return run


@pytest.fixture(scope="session")
def awkward_report(tmp_path_factory):
    """The folder of a whole report on a table whose names mean something to HTML, LaTeX, a shell or a spreadsheet."""
    folder = tmp_path_factory.mktemp("awkward")
    awkward.runs().to_csv(folder / "table.csv", index=False)
    write_report(str(folder / "table.csv"), str(folder / "out"), Console(file=io.StringIO()), awkward.OPTIONS)
    return folder / "out"

"""Quitting the debugger while the user's file is imported ends the command as Ctrl-C does."""

import pytest

from gensweep.orchestrator.sweep.loading import load_sweep
from gensweep.worker.debugger import quit_as_interrupt


@pytest.mark.parametrize("setting", ["model: stops.py:net", "measures: [stops.py:net]"])
@pytest.mark.parametrize("first", ["", "import sys; sys.path"], ids=["plain", "imported to find its modules"])
def test_it_ends_at_the_first_quit(tmp_path, capsys, setting, first):
    (tmp_path / "stops.py").write_text(f"{first}\nimport bdb\nprint('(Pdb)')\nraise bdb.BdbQuit")
    (tmp_path / "sweep.yaml").write_text(f"base:\n  {setting}")
    with pytest.raises(KeyboardInterrupt), quit_as_interrupt():
        load_sweep(str(tmp_path / "sweep.yaml"))
    assert capsys.readouterr().out == "(Pdb)\n"

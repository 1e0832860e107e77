"""A command that is forked from the warm interpreter must meet nothing of the one before."""

import json

from tests.orchestrator.lab import warm_python

UNTIDY = """
import json, os, random, signal, sys
import numpy, torch

found = [os.getcwd(), os.environ.get("LEFT"), "left" in sys.modules, torch.is_grad_enabled(), sys.argv[1:]]
found.append(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
print(json.dumps([found, [random.random(), numpy.random.rand(), torch.rand(1, dtype=torch.float64).item()]]))
os.environ["LEFT"], sys.modules["left"] = "behind", sys
torch.set_grad_enabled(False)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.chdir("/")
sys.exit(3)
"""


def test_each_fork_starts_afresh_with_random_numbers_of_its_own(lab):
    (lab.folder / "untidy.py").write_text(UNTIDY)
    output, draws = lab.folder / "output", set()
    for word in ("first", "second"):
        assert warm_python(lab.environment).run("untidy", [word], lab.folder, lab.environment, output) == 3
        found, drawn = json.loads(output.read_text())
        assert found == [str(lab.folder), None, False, True, [word], True]
        draws.update(drawn)
    assert len(draws) == 6


def test_a_variable_that_an_import_may_read_gets_a_new_interpreter(lab):
    lab.environment |= {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "gensweep.orchestrator.cli" in lab.run("--help")

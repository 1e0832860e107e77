"""Code that is loaded by its path counts in the digest, or else the line that loads it is named."""

import pytest

from gensweep.orchestrator.plugins import name_plugin
from gensweep.orchestrator.plugins.bundle import bundle
from gensweep.orchestrator.plugins.digest import digest, doubts
from gensweep.worker import plugins

START = """\
import importlib.util as util, os, runpy, torch
from importlib.machinery import SourceFileLoader as Loader
from pathlib import Path
HERE = Path(__file__).resolve().parent
def net(name="a"):
    """
SPEC = "spec = util.spec_from_file_location('a', {}); a = util.module_from_spec(spec); spec.loader.exec_module(a); "
BY_SPEC = SPEC + "return a.W"
KNOWN = [
    BY_SPEC.format("HERE / 'nets' / 'a.py'"),
    BY_SPEC.format("location=os.path.join(os.path.dirname(os.path.abspath(__file__)), 'nets/a.py')"),
    "Loader('a', f'{HERE}/nets/a.py').exec_module(a := type(os)('a')); return a.W",
    "path = Path(__file__).parents[0].joinpath('nets', 'a.py'); return runpy.run_path(str(path))['W']",
    "return runpy.run_path(str(Path(__file__).with_name('nets')) + '/outer.py')['W']",
    "exec(Path('nets/a.py').read_text(), found := {}); return found['W']",
    "with open('nets/a.py') as f: exec(compile(f.read(), 'a', 'exec'), found := {}); return found['W']",
    "return torch.hub.load(str(HERE / 'nets'), 'width', source='local')",
]
COMPUTED = [
    BY_SPEC.format("HERE / 'nets' / f'{name}.py'"),
    BY_SPEC.format("'nets/%s.py' % name"),
    "path = 'other.py'; path = 'nets/a.py'; return runpy.run_path(path)['W']",
    "return [each['W'] for each in map(runpy.run_path, ['nets/a.py'])][0]",
    "exec(''.join(Path('nets/a.py').read_text()), found := {}); return found['W']",
]


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.chdir(tmp_path)
    write("other.py", "W = 0")
    write("nets/a.py", "W = 1")
    write("nets/outer.py", "import runpy\nW = runpy.run_path('nets/a.py')['W']")
    write("nets/hubconf.py", "def width():\n    from a import W\n    return W")
    return write


@pytest.fixture
def now(tmp_path):
    return lambda function="net": digest(bundle("main.py", tmp_path), function)


@pytest.mark.parametrize("body", KNOWN + COMPUTED)
def test_an_edit_counts_and_a_comment_does_not(write, now, tmp_path, capsys, body):
    write("main.py", START + body)
    plugin = name_plugin("main.py:net", tmp_path)
    name_plugin("main.py:net", tmp_path)
    assert capsys.readouterr().err.count("main.py, line 6 loads code") == (body in COMPUTED)
    if "hub" not in body:  # which would leave its modules in this process
        assert plugins.call({"code": plugin.digest}) == 1
    write("nets/a.py", "W = (1)  # a comment")
    assert now() == plugin.digest
    write("nets/a.py", "W = 2")
    assert now() != plugin.digest


@pytest.mark.parametrize("body", [*KNOWN, COMPUTED[0]])
def test_a_file_that_cannot_be_the_one_does_not_count(write, now, body):
    write("main.py", START + body)
    before = now()
    write("other.py", "W = 2")
    assert now() == before


@pytest.mark.parametrize("body", [KNOWN[0], COMPUTED[1]])
def test_other_functions_in_the_file_have_nothing_to_do_with_it(write, now, tmp_path, body):
    write("main.py", START + body)
    before = now()
    write("main.py", f"{START}{body}\ndef size(HERE): return 1")
    assert now() == before
    size = now("size")
    write("nets/a.py", "W = 2")
    assert now("size") == size and not doubts(bundle("main.py", tmp_path), "size")


@pytest.mark.parametrize("body", ["torch.hub.load('pytorch/vision', name)", "exec(f'x = {name}')", "torch.load(name)"])
def test_what_reads_no_file_of_the_users_is_no_load(write, tmp_path, body):
    write("main.py", START + body)
    assert not bundle("main.py", tmp_path).loads


@pytest.mark.parametrize("body", ["runpy.run_path(name)", "__import__(name)"])
def test_a_search_leaves_out_what_is_not_the_users_code(write, now, tmp_path, body):
    write("main.py", START + body)
    write("broken.py", "def (")
    before = now()
    for name in ("env/pyvenv.cfg", "env/x.py", ".git/x.py", "store/store.json", "store/attempts/x.py"):
        write(name, "W = 3")
    (tmp_path / "nets/circle").symlink_to(tmp_path)
    assert now() == before
    write("nets/deeper/x.py", "W = 3")
    assert now() != before


@pytest.mark.parametrize("body", ["runpy.run_path(name)", "__import__(name)"])
@pytest.mark.parametrize("limit", ["bytes", "folders"])
def test_a_search_that_is_cut_short_says_so(write, now, tmp_path, monkeypatch, body, limit):
    write("main.py", START + body)
    if limit == "bytes":
        write("nets/large.py", "#" * 10_000_001)
    else:
        monkeypatch.setattr("gensweep.orchestrator.plugins.folders.MOST_FOLDERS", 1)
    before, (warning,) = now(), doubts(bundle("main.py", tmp_path), "net")
    assert "line 6 may load more code" in warning
    write("other.py", "W = 2")
    assert now() != before

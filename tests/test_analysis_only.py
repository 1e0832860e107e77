"""The install without torch and Ray, with the libraries that docs/install.md lists and no others."""

import ast
import re
import shlex
import shutil
import sys
import tomllib
from importlib.metadata import packages_distributions

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gensweep.errors import InputError
from gensweep.full_install import LEFT_OUT, explain_missing_library
from tests.installing import ROOT, build_wheel, install, run

PAGE = (ROOT / "docs/install.md").read_text(encoding="utf-8")
LISTED = shlex.split(re.search(r"```sh\npip install (.*)", PAGE.replace("\\\n", ""))[1])
LIGHT = {Requirement(text).name for text in LISTED}
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
FULL = {Requirement(text).name for text in DEPENDENCIES}
STORES = ROOT / "tests/orchestrator/stores"
SENTENCE = (
    "This needs {}, which is not installed; to get the full install (about 6 GB), repeat the `pip install` of gensweep "
    "without `--no-deps`.\n"
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return install(wheel, folder=tmp_path_factory.mktemp("light"), only=LIGHT)


@pytest.fixture
def store(tmp_path):
    """Two of its three runs have a result."""
    return shutil.copytree(STORES / "format-1", tmp_path / "store")


def libraries_of(modules):
    known = packages_distributions()
    return {canonicalize_name(name) for module in modules for name in known.get(module, [module])}


def test_the_page_lists_every_dependency_with_its_bound_except_those_left_out():
    left_out = libraries_of(LEFT_OUT)
    assert {"torch", "ray"} <= left_out <= FULL
    assert sorted(LISTED) == sorted(text for text in DEPENDENCIES if Requirement(text).name not in left_out)


def test_the_analysis_imports_only_listed_libraries_even_inside_functions():
    modules = set()
    for path in [*(ROOT / "analysis").rglob("*.py"), *(ROOT / "gensweep/format").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    assert "openpyxl" in modules
    assert libraries_of(modules - sys.stdlib_module_names - {"gensweep"}) <= LIGHT | {"markupsafe"}  # jinja2's


@pytest.mark.parametrize("source", ["thesis", "runs.csv", "runs.xlsx", "store"])
def test_report(programs, store, source, tmp_path):
    table = pd.DataFrame({"lr": [1, 2, 3, 4], "sharpness": [0.3, 0.1, 0.5, 0.7], "gap": [0.2, 0.1, 0.3, 0.4]})
    table.to_csv(tmp_path / "runs.csv", index=False)
    table.to_excel(tmp_path / "runs.xlsx", index=False)
    flags = ["--measures", "sotl", "--where", "group=control"] if source == "thesis" else []  # to be quick
    run(programs / "gensweep", "report", source, "--out", "out", *flags, folder=tmp_path)
    assert (tmp_path / "out/report.html").exists() and list(tmp_path.glob("out/figures/*.pdf"))


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("--help", "report"),
        ("status store", "2 of 3 runs done"),
        ("stop store", "No launch is under way"),
        ("fetch store copy", "Copied 2 finished runs"),
        ("merge store --into merged", "gensweep report merged"),
    ],
)
def test_commands_that_only_handle_files(programs, store, command, says, tmp_path):
    assert says in run(programs / "gensweep", *command.split(), folder=tmp_path)


FROM_PYTHON = """
import gensweep
findings = gensweep.evaluate(gensweep.load("thesis"), measures=["sotl"], where="group=control")
findings.figures["intervals-control"].savefig("figure.png")
print(round(findings.statistics.tau_gap.item(), 2))
for call in (lambda: gensweep.measure(None, None, "margin"), lambda: gensweep.load_run("store", "any")):
    try:
        call()
    except gensweep.InputError as error:
        print(error)
"""


def test_from_python_the_analysis_works_and_the_rest_says_what_to_install(programs, tmp_path):
    assert run(programs / "python", "-c", FROM_PYTHON, folder=tmp_path) == "0.64\n" + 2 * SENTENCE.format("torch")
    assert (tmp_path / "figure.png").exists()


@pytest.mark.parametrize(
    "command",
    [
        "launch demo",
        "train demo",
        "measure store margin",
        "measures",
        "import runs.csv --store new --model a.py:b --dataset a.py:c",
        "clean store --yes",
    ],
)
def test_a_command_that_needs_torch_says_what_to_install(programs, store, command, tmp_path):
    said = run(programs / "gensweep", *command.split(), folder=tmp_path, status=2)
    assert said == "Error: " + SENTENCE.format("torch")


def test_with_torch_alone_a_command_that_needs_ray_says_so_before_it_changes_the_store(wheel, store, tmp_path):
    gensweep = install(wheel, folder=tmp_path / "environment", only=FULL - {"ray"}) / "gensweep"
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    for words in (["launch", STORES / "format-1.yaml", "--store", store], ["measure", store, "sotl", "--redo"]):
        assert run(gensweep, *words, folder=tmp_path, status=2) == "Error: " + SENTENCE.format("ray")
    assert {path: path.read_bytes() for path in store.rglob("*") if path.is_file()} == before
    run(gensweep, "measure", store, "parameters", "--no-ray", folder=tmp_path)


@pytest.mark.parametrize(("module", "raised"), [("sklearn", InputError), ("a_typo", ModuleNotFoundError)])
def test_only_a_library_that_was_left_out_is_blamed_on_the_install(module, raised):
    with pytest.raises(raised, match=module), explain_missing_library():
        raise ModuleNotFoundError(module, name=module)

"""The modules that code may import by a name in a string, as with `importlib.import_module`."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from gensweep.orchestrator.plugins.folders import python_files
from gensweep.orchestrator.plugins.modules import is_installed, package_of, root_of
from gensweep.orchestrator.plugins.uses import Use
from gensweep.worker.plugins import File

IMPORTS_BY_NAME = re.compile(
    r"(.*\.)?(import_module|__import__)|pydoc\.(locate|safeimport)|pkgutil\.resolve_name|runpy\.run_module"
    r"|hydra\.utils\.(call|get_class|get_method|get_object|instantiate)"
)


def candidates(use: Use, module: str, file: File, folders: list[Path]) -> Iterator[str]:
    """Where the name is computed, every module that it can be. A name may go on to something in its module."""
    name = use.argument(0, "name")
    start, colon, _ = _known_start(name).partition(":")
    is_whole = bool(colon) or isinstance(name, ast.Constant)
    if dots := len(start) - len(start.lstrip(".")):
        given = use.argument(1, "package")
        if given is None or isinstance(given, ast.Constant) or ast.unparse(given) in ("__name__", "__package__"):
            package = _known_start(given) or package_of(module, file)
            start = f"{package.rsplit('.', dots - 1)[0]}.{start[dots:]}"
        else:  # the package is computed
            start, is_whole = _known_start(given) if dots == 1 else "", False
    if not is_whole:
        yield from filter(None, [start.rpartition(".")[0]])
        yield from (found for found in _modules_under(start, folders) if found.startswith(start))
    elif all(start.split(".")):
        yield start
        if use.function == "run_module" or (use.function == "__import__" and use.argument(3, "fromlist")):
            yield from _modules_under(f"{start}.", folders)  # a package's `__main__`, or those that are listed


def _known_start(name: ast.expr | None) -> str:
    """Of "nets.wide", f"nets.{kind}", "nets." + kind, "nets.%s" % kind or "nets.{}".format(kind)."""
    if isinstance(name, ast.Call) and isinstance(name.func, ast.Attribute) and name.func.attr == "format":
        return _known_start(name.func.value).partition("{")[0]
    if isinstance(name, ast.JoinedStr) and name.values:
        return _known_start(name.values[0])
    if isinstance(name, ast.BinOp):
        return _known_start(name.left).partition("%")[0]
    return name.value if isinstance(name, ast.Constant) and isinstance(name.value, str) else ""


def _modules_under(start: str, folders: list[Path]) -> Iterator[str]:
    """The modules under the package that `start` names, or else under the folders. None needs an `__init__.py`."""
    package = start.split(".")[:-1]
    if not all(package):
        return
    if package:
        root = root_of(package[0], folders)
        folders = [root.joinpath(*package)] if root and not is_installed(root) else []
    for folder in folders:
        for path in python_files(folder):
            words = [*package, *path.relative_to(folder).with_suffix("").parts]
            words = words[:-1] if words[-1] == "__init__" else words
            if words and not any("." in word for word in words):
                yield ".".join(words)

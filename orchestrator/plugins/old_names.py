"""Whose `analysis`, `orchestrator` or `worker` a plugin imports.

In the first release these names were gensweep's, and plugins wrote `from worker.measures import Undefined`. Now they
are the user's, if there is such a file, unless the plugin takes something from it that only gensweep's has.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gensweep.orchestrator.plugins.modules import file_of, imported
from gensweep.orchestrator.plugins.syntax import Definition, Import, defined
from gensweep.orchestrator.plugins.uses import names_used
from gensweep.worker.plugins import PACKAGE_FOLDER, File

DOCUMENTED = {"analysis.AnalysisError", "analysis.evaluate", "analysis.load", "worker.measures"}


def is_imported(top: str, files: Mapping[str, File]) -> bool:
    return any(
        name.partition(".")[0] == top
        for module, file in files.items()
        for node in ast.walk(ast.parse(file.text))
        if isinstance(node, Import)
        for name in imported(node, module, file)
    )


def means_gensweeps(top: str, files: Mapping[str, File], root: Path) -> bool:
    """Whether `files` need gensweep's package `top`, and not the user's module of that name in `root`."""
    for module, file in files.items():
        tree = ast.parse(file.text)
        if file.path == str(file_of(root, top)) and is_imported(top, {module: file}):  # it cannot mean itself
            return True
        for name in _modules_imported(tree, top):
            if file_of(PACKAGE_FOLDER, name) and not file_of(root, name):
                return True
        for name in DOCUMENTED.intersection(map(_first_two_words, names_used(tree))):
            if name.startswith(f"{top}.") and not _has(root, name):
                return True
    return False


def _modules_imported(tree: ast.Module, top: str) -> Iterator[str]:
    """Those within `top` that are certainly modules: `from worker import run` may take a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith(f"{top}."))
        elif isinstance(node, ast.ImportFrom) and not node.level and str(node.module).startswith(f"{top}."):
            yield str(node.module)


def _first_two_words(name: str) -> str:
    return ".".join(name.split(".")[:2])


def _has(root: Path, name: str) -> bool:
    top, _, attribute = name.partition(".")
    if file_of(root, name):
        return True
    with suppress(OSError, SyntaxError, ValueError):
        if path := file_of(root, top):
            return any(attribute in defined(node) for node in _outside_definitions(ast.parse(path.read_bytes())))
    return False


def _outside_definitions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Definition):
            yield from _outside_definitions(child)

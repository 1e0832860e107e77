"""Which modules an import stands for, and where the user's own are on disk."""

import ast
import sys
from collections.abc import Container, Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from gensweep.worker.plugins import OLD_NAMES, File

TAKEN = {*sys.stdlib_module_names, "__main__", "gensweep"}  # no module of the user's can have these names


def imported(node: ast.Import | ast.ImportFrom, module: str, file: File) -> Iterator[str]:
    """The modules that a statement in `module` may stand for."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif base := origin(node, module, file):
        yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def origin(node: ast.ImportFrom, module: str, file: File) -> str | None:
    try:
        return resolve_name("." * node.level + (node.module or ""), package_of(module, file))
    except ImportError:  # importing it will say so
        return None


def with_packages(module: str) -> list[str]:
    words = module.split(".")
    return [".".join(words[: count + 1]) for count in range(len(words))]


def package_of(module: str, file: File) -> str:
    return module if file.path.endswith("__init__.py") else module.rpartition(".")[0]


def own_files(
    module: str, known: Container[str], folders: list[Path], roots: dict[str, Path | None]
) -> dict[str, Path]:
    """The files of a module and its packages, unless they are known already or a library's."""
    top = module.partition(".")[0]
    if top not in roots:
        root = root_of(top, folders)
        roots[top] = None if root is None or is_installed(root) else root
    new = [name for name in with_packages(module) if name not in known]
    return {name: found for name in new if (root := roots[top]) and (found := file_of(root, name))}


def root_of(top: str, folders: list[Path]) -> Path | None:
    """The folder from which a module or package is imported."""
    if top in TAKEN:
        return None
    if top in OLD_NAMES:
        return _users_root(top, folders)
    near = PathFinder.find_spec(top, [str(folder) for folder in folders])
    spec = near if near and near.origin else find_spec(top) or near  # a bare folder comes last, as it does for Python
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).parent
    return Path(spec.origin).parent if spec and spec.origin else None


def _users_root(top: str, folders: list[Path]) -> Path | None:
    """For a name that gensweep has too. A clone or an installed gensweep is passed over."""
    roots = (folder.absolute() for folder in (*folders, *map(Path, sys.path)))
    others = (root for root in roots if not (is_installed(root) or _is_clone(root)))
    found = {root: file for root in others if (file := file_of(root, top))}
    return min(found, key=lambda root: not found[root].is_file(), default=None)  # a bare folder comes last


def _is_clone(root: Path) -> bool:
    return all((root / name).exists() for name in ("orchestrator/launch.py", "worker/measures", "analysis"))


def file_of(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    if not (base / "__init__.py").is_file() and base.with_suffix(".py").is_file():
        return base.with_suffix(".py")
    return base / "__init__.py" if base.is_dir() else None


def is_installed(root: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(root.parts)

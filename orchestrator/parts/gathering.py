"""A module's source, with that of the user's other modules which it imports. Libraries are left to be installed."""

import ast
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path

from worker.errors import InputError
from worker.parts import Code, File

MOST_BYTES = 10_000_000
TAKEN = {*sys.stdlib_module_names, "analysis", "orchestrator", "worker"}


def gather(place: str, folder: Path) -> Code:
    """`place` is a file, or a module in `folder`, in the working directory or on Python's path."""
    if place.endswith(".py"):
        path = (folder / Path(place).expanduser()).resolve()
        name = re.sub(r"\W", "_", path.stem)
        return _with_imports(f"own_{name}" if name in TAKEN else name, path, [path.parent], {})
    if not all(word.isidentifier() for word in place.split(".")):
        raise InputError(f"{place!r} is neither a file that ends in .py nor a module; check the name.")
    top, folders = place.partition(".")[0], [folder.resolve(), Path.cwd()]
    root = _root(top, folders)
    if root is None and not find_spec(top):
        raise InputError(f"There is no module {top}; install it, or name a file as {top}.py:function.")
    if root is None or (_is_installed(root) and not _came_from_a_folder(top)):
        return Code(place, {}, _version(top))
    if not (found := _file(root, place)):
        raise InputError(f"There is no module {place} in {root}; check the name.")
    return _with_imports(place, found, folders, {top: root})


def imported(node: ast.Import | ast.ImportFrom, module: str, file: File) -> Iterator[str]:
    """The modules that a statement in `module` may stand for."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif base := origin(node, module, file):
        yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def origin(node: ast.ImportFrom, module: str, file: File) -> str | None:
    try:
        return resolve_name("." * node.level + (node.module or ""), _package(module, file))
    except ImportError:  # importing it will say so
        return None


def with_packages(module: str) -> list[str]:
    words = module.split(".")
    return [".".join(words[: count + 1]) for count in range(len(words))]


def _package(module: str, file: File) -> str:
    return module if file.path.endswith("__init__.py") else module.rpartition(".")[0]


def _with_imports(main: str, path: Path, folders: list[Path], roots: dict[str, Path | None]) -> Code:
    files: dict[str, File] = {}
    _add(files, {main: path}, folders, roots)
    stated, examined = set(files), set[str]()
    while module := min(files.keys() - examined, default=None):
        examined.add(module)
        for name in _imported_by_name(module, files[module], folders):
            with suppress(InputError):  # it is only a candidate
                found = _own_files(name, files, folders, roots)
                _add(files, {name: file for name, file in found.items() if file != path}, folders, roots)
    return Code(main, files, hidden=tuple(sorted(files.keys() - stated)))


def _add(files: dict[str, File], waiting: dict[str, Path], folders: list[Path], roots: dict[str, Path | None]) -> None:
    size = sum(len(file.text) for file in files.values())
    while waiting:
        module, path = waiting.popitem()
        file, tree = _read(path, MOST_BYTES - size)
        files[module], size = file, size + len(file.text)
        statements = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        for wanted in (module, *(name for node in statements for name in imported(node, module, file))):
            waiting |= _own_files(wanted, files, folders, roots)


def _own_files(
    module: str, known: dict[str, File], folders: list[Path], roots: dict[str, Path | None]
) -> dict[str, Path]:
    """The files of a module and its packages, unless they are known already or a library's."""
    top = module.partition(".")[0]
    if top not in roots:
        root = _root(top, folders)
        roots[top] = None if root is None or _is_installed(root) else root
    new = [name for name in with_packages(module) if name not in known]
    return {name: found for name in new if (root := roots[top]) and (found := _file(root, name))}


def _imported_by_name(module: str, file: File, folders: list[Path]) -> Iterator[str]:
    """What `import_module` or `__import__` may import: where the name is computed, every module that it can be."""
    nodes = list(ast.walk(ast.parse(file.text)))
    aliases = [node.asname for node in nodes if isinstance(node, ast.alias) and node.name == "import_module"]
    for call in nodes:
        called = ast.unparse(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else ""
        if not (isinstance(call, ast.Call) and called in ("import_module", "__import__", *aliases)):
            continue
        name, *others = [*call.args, *(word.value for word in call.keywords)] or [call]
        start = _known_start(name)
        if dots := len(start) - len(start.lstrip(".")):
            package = (_known_start(others[0]) if others else "") or _package(module, file)
            start = f"{package.rsplit('.', dots - 1)[0]}.{start[dots:]}"
        if isinstance(name, ast.Constant) and all(word.isidentifier() for word in start.split(".")):
            yield start
            if called == "__import__" and others:  # its `fromlist` may name modules too
                yield from _modules_under(f"{start}.", folders)
        else:
            yield from (found for found in _modules_under(start, folders) if found.startswith(start))


def _known_start(name: ast.expr) -> str:
    """Of "nets.wide", f"nets.{kind}", "nets." + kind, "nets.%s" % kind or "nets.{}".format(kind)."""
    if isinstance(name, ast.Call) and isinstance(name.func, ast.Attribute) and name.func.attr == "format":
        return _known_start(name.func.value).partition("{")[0]
    if isinstance(name, ast.JoinedStr) and name.values:
        return _known_start(name.values[0])
    if isinstance(name, ast.BinOp):
        return _known_start(name.left).partition("%")[0]
    return name.value if isinstance(name, ast.Constant) and isinstance(name.value, str) else ""


def _modules_under(start: str, folders: list[Path]) -> Iterator[str]:
    """The modules in the package that `start` names, or else in the folders, and in their packages."""
    package = start.rpartition(".")[0]
    if package and not all(word.isidentifier() for word in package.split(".")):
        return
    if package:
        root = _root(package.partition(".")[0], folders)
        folders = [root.joinpath(*package.split("."))] if root and not _is_installed(root) else []
    waiting = [(folder, f"{package}." if package else "") for folder in folders]
    while waiting:
        folder, prefix = waiting.pop()
        for found in pkgutil.iter_modules([str(folder)]):
            yield prefix + found.name
            waiting += [(folder / found.name, f"{prefix}{found.name}.")] if found.ispkg else []


def _read(path: Path, room: int) -> tuple[File, ast.Module]:
    try:
        is_bare_package = path.name == "__init__.py" and path.parent.is_dir() and not path.exists()
        if not is_bare_package and path.stat().st_size > room:
            raise InputError(f"With {path}, the code is over the limit of 10 MB; install the larger part as a library.")
        text = "" if is_bare_package else decode_source(path.read_bytes())
        return File(str(path), text), ast.parse(text, str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); check the name.") from error
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python ({error}); mend it.") from error


def _root(top: str, folders: list[Path]) -> Path | None:
    """The folder from which a module or package is imported."""
    if top in TAKEN:
        return None
    near = PathFinder.find_spec(top, [str(folder) for folder in folders])
    spec = near if near and near.origin else find_spec(top) or near  # a bare folder comes last, as it does for Python
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).parent
    return Path(spec.origin).parent if spec and spec.origin else None


def _file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    if not (base / "__init__.py").is_file() and base.with_suffix(".py").is_file():
        return base.with_suffix(".py")
    return base / "__init__.py" if base.is_dir() else None


def _is_installed(root: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(root.parts)


def _came_from_a_folder(top: str) -> bool:
    """Such a package is the user's own, and changes without a new version."""
    records = [metadata.distribution(name).read_text("direct_url.json") for name in _distributions(top)]
    return any("dir_info" in record or "vcs_info" in record for record in records if record)


def _version(top: str) -> str:
    return " ".join(sorted({metadata.version(name).partition("+")[0] for name in _distributions(top)}))


def _distributions(top: str) -> list[str]:
    return list(_packages().get(top, []))


_packages = cache(metadata.packages_distributions)

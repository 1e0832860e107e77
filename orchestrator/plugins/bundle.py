"""A module's source, with that of the user's other modules which it imports. Libraries are left to be installed."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from importlib.util import decode_source, find_spec
from pathlib import Path

from gensweep.errors import InputError
from gensweep.orchestrator.plugins.by_name import IMPORTS_BY_NAME, candidates
from gensweep.orchestrator.plugins.by_path import TOO_MUCH, loads
from gensweep.orchestrator.plugins.folders import MOST_BYTES, TooLarge
from gensweep.orchestrator.plugins.modules import TAKEN, file_of, imported, is_installed, own_files, root_of
from gensweep.orchestrator.plugins.old_names import is_imported, means_gensweeps
from gensweep.orchestrator.plugins.uses import uses
from gensweep.worker.plugins import OLD_NAMES, Code, File, Load


class _Unreadable(InputError):
    pass


def bundle(place: str, folder: Path) -> Code:
    """`place` is a file, or a module in `folder`, in the working directory or on Python's path."""
    if place.endswith(".py"):
        path = (folder / Path(place).expanduser()).resolve()
        name = re.sub(r"\W", "_", path.stem)
        return _with_imports(f"own_{name}" if name in {*TAKEN, *OLD_NAMES} else name, path, [path.parent], {})
    if not all(word.isidentifier() for word in place.split(".")):
        raise InputError(f"{place!r} is neither a file that ends in .py nor a module; check the name.")
    top, folders = place.partition(".")[0], [folder.resolve(), Path.cwd()]
    root = root_of(top, folders)
    if top in OLD_NAMES and root and not file_of(root, place):  # then it may be gensweep's
        root = None
    if root is None and not find_spec(top):
        raise InputError(f"There is no module {top}; install it, or name a file as {top}.py:function.")
    if root is None or (is_installed(root) and not _came_from_a_folder(top)):
        return Code(place, {}, _version(top))
    if not (found := file_of(root, place)):
        raise InputError(f"There is no module {place} in {root}; check the name.")
    return _with_imports(place, found, folders, {top: root})


def _with_imports(main: str, path: Path, folders: list[Path], roots: dict[str, Path | None]) -> Code:
    """The old names begin as gensweep's, as in the first release, and go to the user's modules one by one."""
    gensweeps = [top for top in OLD_NAMES if top not in roots]
    code = _gather(main, path, folders, roots | dict.fromkeys(gensweeps))
    stated = code.files.keys() - code.hidden
    for top in list(gensweeps):
        if (root := root_of(top, folders)) and not means_gensweeps(top, code.files, root):
            gensweeps.remove(top)
            if file_of(root, top) == path:  # so that another plugin which imports this file shares its classes
                main = top
            code = _gather(main, path, folders, roots | dict.fromkeys(gensweeps))
    hidden = tuple(sorted(code.files.keys() - stated - {main}))
    return replace(code, hidden=hidden, old_names=tuple(top for top in gensweeps if is_imported(top, code.files)))


def _gather(main: str, path: Path, folders: list[Path], roots: dict[str, Path | None]) -> Code:
    files: dict[str, File] = {}
    _add(files, {main: path}, folders, roots)
    stated, examined, loaded = set(files), set[str](), list[Load]()
    while module := min(files.keys() - examined, default=None):
        examined.add(module)
        loaded += loads(module, files[module], folders)
        for use in uses(ast.parse(files[module].text), IMPORTS_BY_NAME):
            try:
                for name in candidates(use, module, files[module], folders):
                    found = own_files(name, files, folders, roots)
                    with suppress(_Unreadable):  # it is only a candidate
                        _add(files, {name: file for name, file in found.items() if file != path}, folders, roots)
            except TooLarge:
                loaded.append(Load(module, use.line, "", TOO_MUCH))
    return Code(main, files, hidden=tuple(sorted(files.keys() - stated)), loads=tuple(loaded))


def _add(files: dict[str, File], waiting: dict[str, Path], folders: list[Path], roots: dict[str, Path | None]) -> None:
    size = sum(len(file.text) for file in files.values())
    while waiting:
        module, path = waiting.popitem()
        file, tree = _read(path, MOST_BYTES - size)
        files[module], size = file, size + len(file.text)
        statements = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        for wanted in (module, *(name for node in statements for name in imported(node, module, file))):
            waiting |= own_files(wanted, files, folders, roots)


def _read(path: Path, room: int) -> tuple[File, ast.Module]:
    try:
        is_bare_package = path.name == "__init__.py" and path.parent.is_dir() and not path.exists()
        if not is_bare_package and path.stat().st_size > room:
            raise TooLarge(f"With {path}, the code is over the limit of 10 MB; install the larger part as a library.")
        text = "" if is_bare_package else decode_source(path.read_bytes())
        return File(str(path), text), ast.parse(text, str(path))
    except OSError as error:
        raise _Unreadable(f"Cannot read {path} ({error.strerror}); check the name.") from error
    except (SyntaxError, ValueError) as error:
        raise _Unreadable(f"{path} is not valid Python ({error}); mend it.") from error


def _came_from_a_folder(top: str) -> bool:
    """Such a package is the user's own, and changes without a new version."""
    records = [metadata.distribution(name).read_text("direct_url.json") for name in _distributions(top)]
    return any("dir_info" in record or "vcs_info" in record for record in records if record)


def _version(top: str) -> str:
    return " ".join(sorted({metadata.version(name).partition("+")[0] for name in _distributions(top)}))


def _distributions(top: str) -> list[str]:
    return list(_packages().get(top, []))


_packages = cache(metadata.packages_distributions)

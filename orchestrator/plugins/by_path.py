"""Code that is loaded by its path, as with `runpy.run_path`. It does not travel, but it counts in the digest."""

import ast
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gensweep.orchestrator.plugins.by_name import IMPORTS_BY_NAME, candidates
from gensweep.orchestrator.plugins.folders import MOST_BYTES, TooLarge, python_files
from gensweep.orchestrator.plugins.modules import imported, own_files
from gensweep.orchestrator.plugins.paths import UNKNOWN, Paths
from gensweep.orchestrator.plugins.syntax import Import, hashed, text_of
from gensweep.orchestrator.plugins.uses import Use, uses
from gensweep.worker.plugins import File, Load

LOADS_BY_PATH = re.compile(
    r"(.*\.)?(spec_from_file_location|SourceFileLoader)|imp\.load_source|runpy\.run_path|torch\.hub\.load"
    r"|(builtins\.)?exec"
)
PATH_ARGUMENTS = {
    "spec_from_file_location": (1, "location"),
    "SourceFileLoader": (1, "path"),
    "load_source": (1, "pathname"),
    "run_path": (0, "path_name"),
}
CHANGES_PATH = re.compile(r"\bsys\b.*\bpath\b|addsitedir")
NOT_KNOWN = "loads code whose files cannot be told. Those under {} count, and editing any other makes no new runs"
TOO_MUCH = "may load more code than can be searched, so editing some of it makes no new runs"


def loads(module: str, file: File, folders: list[Path]) -> Iterator[Load]:
    for line, place in _places(ast.parse(file.text), file.path):
        loaded = _Loaded(folders)
        try:
            loaded.read(place, Path(file.path))
            doubt = NOT_KNOWN.format(" and ".join(map(str, loaded.searched))) if loaded.searched else ""
        except TooLarge:
            doubt = TOO_MUCH
        yield Load(module, line, hashed("", loaded.texts), doubt)


def _places(tree: ast.Module, path: str) -> Iterator[tuple[int, str]]:
    """Each line that loads a file, with what is known of its path."""
    paths = Paths(tree, path)
    for use in uses(tree, LOADS_BY_PATH):
        if use.function in PATH_ARGUMENTS:
            yield use.line, paths.of(use.argument(*PATH_ARGUMENTS[use.function]))
        elif use.function == "load":
            if _may_be_local(use, paths):
                yield use.line, os.path.join(paths.of(use.argument(0, "repo_or_dir")), "hubconf.py")
        elif not isinstance(source := paths.value(use.argument(0, "source")), ast.Constant | ast.JoinedStr):
            yield use.line, _read_from(source, paths)


def _may_be_local(use: Use, paths: Paths) -> bool:
    """A repository on GitHub is a library."""
    source = use.argument(None, "source")
    return use.call is None or (source is not None and paths.of(source) != "github")


def _read_from(source: ast.expr | None, paths: Paths) -> str:
    """The path of the file whose text is given to `exec`."""
    if isinstance(source, ast.Call) and ast.unparse(source.func) == "compile" and source.args:
        source = paths.value(source.args[0])
    match source:
        case ast.Call(func=ast.Attribute(value=path, attr="read_text" | "read_bytes")):
            return paths.of(path)
        case ast.Call(func=ast.Attribute(value=stream, attr="read")):
            match paths.value(stream):
                case ast.Call(func=ast.Name(id="open"), args=[path, *_]):
                    return paths.of(path)
    return UNKNOWN


class _Loaded:
    """The files that one line loads, with those of the user's that they import or load in turn."""

    def __init__(self, folders: list[Path]) -> None:
        self.texts: list[str] = []
        self.searched: list[Path] = []  # the folders that count as a whole, as the file is not known
        self._folders, self._room, self._met = folders, MOST_BYTES, set[Path]()
        self._waiting = deque[tuple[str, Path, Path]]()  # a module, its file, and where its imports are looked for

    def read(self, place: str, loader: Path) -> None:
        try:
            self._find(place, loader)
        finally:  # what was found counts, also if there is too much
            while self._waiting:
                self._read(*self._waiting.popleft())

    def _find(self, place: str, loader: Path) -> None:
        if UNKNOWN not in place and os.path.isfile(place):
            path = Path(place).absolute()
            self._waiting.append(("__main__", path, path.parent))
            return
        start = os.path.dirname(place.partition(UNKNOWN)[0])
        self._search(Path(start).resolve() if os.path.isdir(start) else loader.parent, loader)

    def _search(self, folder: Path, loader: Path) -> None:
        if folder not in self.searched:
            self.searched.append(folder)
            for path in python_files(folder):
                if path != loader:
                    name = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
                    self._waiting.append((name, path, folder))

    def _read(self, module: str, path: Path, root: Path) -> None:
        if path in self._met or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        self._met.add(path)
        self._room -= path.stat().st_size
        if self._room < 0:
            raise TooLarge(f"With {path}, the code is over the limit.")
        content = path.read_bytes()
        file, tree = File(str(path), content.decode(errors="replace")), None
        with suppress(SyntaxError, ValueError):  # loading it will say so
            tree = ast.parse(content)
        is_plain = tree and not re.search("__doc__|getdoc|getsource", file.text)
        self.texts += [module, text_of(tree) if is_plain else file.text]
        if tree:
            self._follow(module, file, tree, root)

    def _follow(self, module: str, file: File, tree: ast.Module, root: Path) -> None:
        path = Path(file.path)
        folders = list(dict.fromkeys([root, *self._folders]))
        imports = [node for node in ast.walk(tree) if isinstance(node, Import)]
        names = [name for node in imports for name in imported(node, module, file)]
        names += [name for use in uses(tree, IMPORTS_BY_NAME) for name in candidates(use, module, file, folders)]
        for folder in folders:  # any of them may come first on `sys.path`
            roots: dict[str, Path | None] = {}
            for name in names:
                self._waiting += [(*each, root) for each in own_files(name, (), [folder, *folders], roots).items()]
        for _, place in _places(tree, file.path):
            self._find(place, path)
        has_unknown_package = module == "__main__" and any(getattr(node, "level", 0) for node in imports)
        if has_unknown_package or CHANGES_PATH.search(file.text):
            self._search(path.parent, path)

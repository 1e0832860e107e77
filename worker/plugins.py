"""The user's own networks, data sets, optimisers and measures.

Their source travels with a launch and is imported from memory, so every node runs the same text, whatever is edited
meanwhile. A store only holds a part's digest, which leads nowhere unless the user has named that code again.
"""

import ast
import builtins
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.abc import ExecutionLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any

from gensweep.errors import InputError
from gensweep.worker.tracebacks import describe_error


@dataclass(frozen=True)
class File:
    path: str  # where the user has it
    text: str


@dataclass(frozen=True)
class Load:
    """A line that runs code which does not travel, but is read from disk."""

    module: str
    line: int
    digest: str  # of the files that it may load
    doubt: str = ""  # for the user, if it may load others too


@dataclass(frozen=True)
class Code:
    module: str
    files: dict[str, File]  # by module: it and those of the user's that it imports; none if it is a library's
    version: str = ""  # of the library
    hidden: tuple[str, ...] = ()  # those of the files that it only finds as it runs, by `sys.path` or `importlib`
    loads: tuple[Load, ...] = ()


@dataclass(frozen=True, eq=False)
class Plugin:
    name: str  # `file.py:function`, with no folder
    digest: str  # of the code that the function reaches
    code: Code
    slot: str = ""  # dataset, model or optimizer; none for a measure

    @property
    def function(self) -> str:
        return self.name.rpartition(":")[2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __str__(self) -> str:
        return self.name


class _Importer(MetaPathFinder, ExecutionLoader):
    """Modules that parts can share, so that a measure knows a network's classes. One importer is in use at a time."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self._mains: dict[str, str] = {}  # by slot
        self._put_away: dict[str, ModuleType] = {}
        self._builtins = dict(vars(builtins))

    def accepts(self, code: Code, slot: str) -> bool:
        """Two networks' files are kept apart, since each may change the modules that both import."""
        is_rival = bool(slot) and self._mains.get(slot, code.module) != code.module
        return not is_rival and all(self.files.get(name, file) == file for name, file in code.files.items())

    def add(self, code: Code, slot: str) -> None:
        self.use()
        has_run = code.module in self.files
        for name in code.files.keys() - self.files.keys():
            if not (has_run and name in code.hidden):  # which it has imported from disk just now
                sys.modules.pop(name, None)
        self.files |= code.files
        self._mains[slot] = code.module

    def use(self) -> None:
        if _importers and _importers[0] is not self:
            _importers[0]._step_aside()
            for name in self.files:
                sys.modules.pop(name, None)
            sys.modules.update(self._put_away)
        _importers[:] = [self, *(other for other in _importers if other is not self)]
        self._builtins["__import__"] = builtins.__import__
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def _step_aside(self) -> None:
        self._put_away = {name: sys.modules.pop(name) for name in self.files if name in sys.modules}
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        self._builtins["__import__"] = self._come_back_and_import

    def _come_back_and_import(self, *arguments: Any, **named: Any) -> ModuleType:
        self.use()
        return builtins.__import__(*arguments, **named)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """An import inside a function may run while another importer is in use, and must still get these modules."""
        module, tree = ModuleType(spec.name), ast.parse(self.files[spec.name].text)
        inner = (node for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) for node in ast.walk(each))
        if any(isinstance(node, ast.Import | ast.ImportFrom) for node in inner):
            vars(module)["__builtins__"] = self._builtins
        return module

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name in self.files else None

    def is_package(self, name: str) -> bool:
        return self.files[name].path.endswith("__init__.py")

    def get_filename(self, name: str) -> str:
        return self.files[name].path

    def get_source(self, name: str) -> str | None:
        return self.files[name].text if name in self.files else None


_importers: list[_Importer] = []  # the last used first
_named: dict[str, Plugin] = {}


def admit(plugins: Iterable[Plugin]) -> None:
    """Let this process run parts that the user has named."""
    _named.update((plugin.digest, plugin) for plugin in plugins)


def code_of(digest: str) -> Code:
    return _named[digest].code


def import_code(code: Code, slot: str) -> ModuleType:
    """Its module, with the others of its own in `sys.modules`. Each is run only the first time."""
    if code.files:
        next((each for each in _importers if each.accepts(code, slot)), _Importer()).add(code, slot)
    return importlib.import_module(code.module)


def load(digest: str) -> Callable[..., Any]:
    plugin = _named[digest]
    try:
        module = import_code(plugin.code, plugin.slot)
    except (Exception, SystemExit) as error:
        raise InputError(f"{plugin} cannot be imported ({describe_error(error)}); mend or install it.") from error
    if not callable(function := getattr(module, plugin.function, None)):
        raise InputError(f"{plugin.name.rpartition(':')[0]} has no function {plugin.function!r}; check the name.")
    return function


def call(arguments: Mapping[str, Any], *first: Any, **offered: Any) -> Any:
    """Call the part whose digest is `code` with its other `arguments`, and with what it names of `offered`."""
    function = load(arguments["code"])
    defaults = {name: argument.default for name, argument in inspect.signature(function).parameters.items()}
    taken = {name: value for name, value in offered.items() if name in defaults}
    settings = {name: like_default(value, defaults.get(name)) for name, value in arguments.items() if name != "code"}
    return function(*first, **taken, **settings)


def like_default(value: Any, default: Any) -> Any:
    """A setting as its function would be given it in Python: a float or a tuple where the default is one.

    A list is a new one each time, so the function may change it.
    """
    if not isinstance(value, list | tuple):
        return float(value) if type(value) is int and isinstance(default, float) else value
    examples = list(default) if isinstance(default, list | tuple) else []
    if len(examples) != len(value):  # then places mean nothing, and only a type that all of them have is a guide
        examples = [examples[0] if len(set(map(type, examples))) == 1 else None] * len(value)
    items = list(map(like_default, value, examples))
    if isinstance(default, tuple) and hasattr(default, "_make") and len(items) == len(default):  # a named tuple
        return default._make(items)
    return tuple(items) if isinstance(default, tuple) else items

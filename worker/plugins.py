"""The user's own networks, data sets, optimisers and measures.

Their source travels with a launch and is imported from memory, so every node runs the same text, whatever is edited
meanwhile. A store only holds a plugin's digest, which leads nowhere unless the user has named that code again.

No library does this with the same guarantees. With zipimport or Ray's `py_modules`, `__file__` and tracebacks would
name a copy, so data files beside the code would not be found, and one process could not hold two modules of one name.
cloudpickle sends live objects and not the text that the digest is of, and what importing the file does would not
happen on the node.
"""

import ast
import builtins
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib.abc import ExecutionLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

import gensweep
from gensweep.errors import InputError
from gensweep.traits import Traits
from gensweep.worker.tracebacks import describe_error

PACKAGE_FOLDER = Path(gensweep.__file__).parent
# The names that gensweep's packages had in the first release, each with the modules that plugins may import by it.
OLD_NAMES = {"analysis": ["analysis"], "orchestrator": ["orchestrator"], "worker": ["worker", "worker.measures"]}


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
    """All that another process needs to import one of the user's modules."""

    module: str
    files: dict[str, File]  # by module: it and those of the user's that it imports; none if it is a library's
    version: str = ""  # of the library
    # Those of the files that the first release did not see: found by `sys.path` or `importlib`, or under an old name.
    hidden: tuple[str, ...] = ()
    loads: tuple[Load, ...] = ()
    old_names: tuple[str, ...] = ()  # those that it imports, and means gensweep's packages by


@dataclass(frozen=True, eq=False)
class Plugin:
    name: str  # `file.py:function`, with no folder
    digest: str  # of the code that the function reaches
    code: Code
    slot: str = ""  # the setting that names it, such as model; none for a measure
    traits: Traits | None = None  # what a measure declares, which is no part of its digest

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
    """A set of modules, imported from memory. Plugins share one if they can, so a measure knows a network's classes.

    Two plugins may have different modules of one name, and `sys.modules` has room for only one. So one importer is
    active at a time, and the others keep their modules aside.
    """

    def __init__(self) -> None:
        self._files: dict[str, File] = {}
        self._module_by_slot: dict[str, str] = {}
        self._kept_aside: dict[str, ModuleType] = {}
        self._builtins = dict(vars(builtins))
        self._is_active = False

    def accepts(self, code: Code, slot: str) -> bool:
        """Two networks' files are kept apart, since each may change the modules that both import."""
        if slot and self._module_by_slot.get(slot, code.module) != code.module:
            return False
        return all(self._files.get(name, file) == file for name, file in _files_to_serve(code).items())

    def add(self, code: Code, slot: str) -> None:
        self.use()
        files, has_run = _files_to_serve(code), code.module in self._files
        for name in files.keys() - self._files.keys():
            if not (has_run and name in code.hidden):  # which it has imported from disk just now
                sys.modules.pop(name, None)
        self._files |= files
        self._module_by_slot[slot] = code.module

    def use(self) -> None:
        """Become the active importer."""
        if not self._is_active:
            if _importers:
                _importers[0].step_aside()
            self._is_active = True
            for name in self._files:
                sys.modules.pop(name, None)
            sys.modules.update(self._kept_aside)
        _importers[:] = [self, *(other for other in _importers if other is not self)]
        self._builtins["__import__"] = builtins.__import__
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def step_aside(self) -> None:
        if not self._is_active:
            return
        self._is_active = False
        self._kept_aside = {name: sys.modules.pop(name) for name in self._files if name in sys.modules}
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        self._builtins["__import__"] = self._use_and_import

    def _use_and_import(self, *arguments: Any, **named: Any) -> ModuleType:
        with nullcontext() if _importers[0]._is_active else keeping_modules():
            self.use()
            return builtins.__import__(*arguments, **named)

    # The rest is what importlib asks of a finder and a loader.

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name in self._files else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """An import inside a function may run while another importer is active, and must still get these modules."""
        module = ModuleType(spec.name)
        if _imports_in_a_function(self._files[spec.name]):
            vars(module)["__builtins__"] = self._builtins
        return module

    def is_package(self, name: str) -> bool:
        return self._files[name].path.endswith("__init__.py")

    def get_filename(self, name: str) -> str:
        return self._files[name].path

    def get_source(self, name: str) -> str | None:
        return self._files[name].text if name in self._files else None


def _files_to_serve(code: Code) -> dict[str, File]:
    """Gensweep's packages are among them under their old names, lest a file in the working directory be taken."""
    return code.files | {name: _package_file(name) for top in code.old_names for name in OLD_NAMES[top]}


@cache
def _package_file(name: str) -> File:
    path = PACKAGE_FOLDER.joinpath(*name.split("."), "__init__.py")
    return File(str(path), path.read_text(encoding="utf-8"))


def _imports_in_a_function(file: File) -> bool:
    functions = (node for node in ast.walk(ast.parse(file.text)) if isinstance(node, ast.FunctionDef))
    return any(isinstance(node, ast.Import | ast.ImportFrom) for function in functions for node in ast.walk(function))


_importers: list[_Importer] = []  # the active one first
_named: dict[str, Plugin] = {}


@contextmanager
def keeping_modules() -> Iterator[None]:
    """For work in a process that is the user's, which may have imported a plugin's file itself, and reloads it."""
    before = dict(sys.modules)
    try:
        yield
    finally:
        for importer in _importers:
            importer.step_aside()
        sys.modules.update({name: module for name, module in before.items() if name not in sys.modules})


def admit(plugins: Iterable[Plugin]) -> None:
    """Let this process run plugins that the user has named."""
    _named.update((plugin.digest, plugin) for plugin in plugins)


def is_admitted(digest: str) -> bool:
    return digest in _named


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
    """Call the plugin whose digest is `code` with its other `arguments`, and with what it names of `offered`."""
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

"""The user's own networks, data sets, optimisers and measures.

Their source travels with a launch and is imported from memory, so every node runs the same text, whatever is edited
meanwhile. A store only holds a part's digest, which leads nowhere unless the user has named that code again.
"""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.abc import ExecutionLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from typing import Any

from worker.errors import InputError, describe_error


@dataclass(frozen=True)
class File:
    path: str  # where the user has it
    text: str


@dataclass(frozen=True)
class Code:
    module: str
    files: dict[str, File]  # by module: it and those of the user's that it imports; none if it is a library's
    version: str = ""  # of the library


@dataclass(frozen=True, eq=False)
class Part:
    name: str  # `file.py:function`, with no folder
    digest: str  # of the code that the function reaches
    code: Code

    @property
    def function(self) -> str:
        return self.name.rpartition(":")[2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __str__(self) -> str:
        return self.name


class _Importer(MetaPathFinder, ExecutionLoader):
    def __init__(self) -> None:
        self.files: dict[str, File] = {}

    def add(self, files: Mapping[str, File]) -> None:
        """Parts share the modules that they have in common, so a measure can know a network's classes."""
        if any(self.files.get(name, file) != file for name, file in files.items()):
            for name in self.files:
                sys.modules.pop(name, None)
            self.files = {}
        for name in files.keys() - self.files.keys():
            sys.modules.pop(name, None)
        self.files |= files
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name in self.files else None

    def is_package(self, name: str) -> bool:
        return self.files[name].path.endswith("__init__.py")

    def get_filename(self, name: str) -> str:
        return self.files[name].path

    def get_source(self, name: str) -> str | None:
        return self.files[name].text if name in self.files else None


_importer = _Importer()
_named: dict[str, Part] = {}
_loaded: dict[str, Callable[..., Any]] = {}


def admit(parts: Iterable[Part]) -> None:
    """Let this process run parts that the user has named."""
    _named.update((part.digest, part) for part in parts)


def load(digest: str) -> Callable[..., Any]:
    if digest not in _loaded:
        part = _named[digest]
        _importer.add(part.code.files)
        try:
            module = importlib.import_module(part.code.module)
        except (Exception, SystemExit) as error:
            raise InputError(f"{part} cannot be imported ({describe_error(error)}); mend or install it.") from error
        if not callable(function := getattr(module, part.function, None)):
            raise InputError(f"{part.name.rpartition(':')[0]} has no function {part.function!r}; check the name.")
        _loaded[digest] = function
    return _loaded[digest]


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

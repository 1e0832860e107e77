"""What importing a module may do, beyond defining names. Only what is known to be harmless is let off."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gensweep.orchestrator.plugins.modules import origin, with_packages
from gensweep.orchestrator.plugins.syntax import Definition, Function, Import, defined, is_docstring
from gensweep.worker.plugins import Code

# Importing these, or deriving from their classes, changes nothing for other code.
QUIET_LIBRARIES = {
    *sys.stdlib_module_names - {"__future__"},
    *("torch", "torchvision", "numpy", "scipy", "sklearn", "pandas", "pyarrow", "matplotlib", "PIL", "yaml"),
    *("einops", "tqdm", "typing_extensions", "gensweep", "worker", "analysis"),
}
# Any other decorator may enter its function in a registry, where a network finds it without naming it.
PLAIN_DECORATORS = re.compile(
    r"builtins\.(classmethod|property|staticmethod)|abc\.abstractmethod|contextlib\.contextmanager"
    r"|dataclasses\.dataclass|functools\.(cache|cached_property|lru_cache)"
    r"|torch\.(autograd\.)?(enable_grad|inference_mode|no_grad)|gensweep\.(traits\.)?declare"
)
PLAIN_CALLS = re.compile(
    r"builtins\.(abs|bool|dict|float|frozenset|int|len|list|max|min|range|round|set|sorted|str|sum|tuple)"
    r"|math\.\w+|typing\.TypeVar|dataclasses\.field|collections\.namedtuple|functools\.partial|logging\.getLogger"
    r"|pathlib\.Path|os\.path\.\w+|torch\.(device|cuda\.is_available|nn\.\w+Loss)"
    r"|(torch|numpy)\.(arange|array|finfo|geomspace|linspace|logspace|ones|tensor|zeros)"
)
WATCHES_CLASSES = re.compile(r"__init_subclass__|__subclasses__|__class_getitem__|__set_name__|metaclass")
_NEVER_PLAIN = ast.NamedExpr | ast.GeneratorExp | ast.Await | ast.Yield | ast.YieldFrom
_MOST_HOPS = 20  # from one module's import to the next, which may go round in a circle

# What a name stands for: a library's thing by its full name, or a module's statement. None is unknown.
Meaning = str | tuple[str, ast.AST] | None


class Effects:
    def __init__(self, code: Code, modules: Mapping[str, list[ast.stmt]]) -> None:
        self._code = code
        self._bindings = {name: _bindings(statements) for name, statements in modules.items()}
        self._watches_classes = any(WATCHES_CLASSES.search(file.text) for file in code.files.values())
        self._known: dict[ast.AST, ast.AST | None] = {}

    def of(self, module: str, statement: ast.AST) -> ast.AST | None:
        """As much of a statement as may act when it runs: all of it, a function's defaults, or nothing."""
        if statement not in self._known:
            self._known[statement] = statement  # the answer for one that refers to itself
            self._known[statement] = self._find(module, statement)
        return self._known[statement]

    def _find(self, module: str, statement: ast.AST) -> ast.AST | None:
        if isinstance(statement, Definition) and not all(self._decorates(module, d) for d in statement.decorator_list):
            return statement
        if isinstance(statement, Function):
            acting = [
                node for node in _header(statement) if not (isinstance(node, ast.Name) or self._is_plain(module, node))
            ]
            return ast.Tuple(acting, ast.Load()) if acting else None
        if isinstance(statement, ast.ClassDef):
            is_quiet = self._is_quiet_class(module, statement)
        elif isinstance(statement, Import):  # what the user's own modules do is counted there
            top = self._imported(module, statement, statement.names[0]).partition(".")[0]
            is_quiet = bool(defined(statement)) and (top in QUIET_LIBRARIES or top in self._code.files)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            is_quiet = bool(defined(statement)) and self._is_plain(module, statement)
        else:
            is_quiet = isinstance(statement, ast.Pass) or is_docstring(statement)
        return None if is_quiet else statement

    def _is_quiet_class(self, module: str, node: ast.ClassDef) -> bool:
        def is_quiet_base(base: ast.expr) -> bool:
            meaning = self._meaning(module, base.value if isinstance(base, ast.Subscript) else base)
            if isinstance(meaning, str):
                return meaning.partition(".")[0] in QUIET_LIBRARIES - {"enum"}  # which runs `__init__` at once
            return meaning is not None and isinstance(meaning[1], ast.ClassDef)

        return (
            not (self._watches_classes or node.keywords)
            and all(is_quiet_base(base) and self._is_plain(module, base) for base in node.bases)
            and not any(isinstance(inner, Import) or self.of(module, inner) for inner in node.body)
        )

    def _decorates(self, module: str, node: ast.expr) -> bool:
        """Whether a decorator only wraps."""
        if isinstance(node, ast.Call):
            return self._decorates(module, node.func) and self._has_plain_arguments(module, node)
        return self._matches(PLAIN_DECORATORS, module, node)

    def _is_plain(self, module: str, node: ast.AST) -> bool:
        """Whether evaluating it runs none of the user's code, changes nothing, and gives a value that is plain too."""
        if isinstance(node, ast.Call):
            return self._matches(PLAIN_CALLS, module, node.func) and self._has_plain_arguments(module, node)
        if isinstance(node, ast.Lambda):
            return self._is_plain(module, node.args)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            return True
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            return False
        if isinstance(node, ast.Name | ast.Attribute) and (meaning := self._meaning(module, node)):
            return isinstance(meaning, str) or self.of(*meaning) is None
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return False
        return not isinstance(node, ast.Name | _NEVER_PLAIN) and all(
            self._is_plain(module, child) for child in ast.iter_child_nodes(node)
        )

    def _has_plain_arguments(self, module: str, call: ast.Call) -> bool:
        """A `key` is called, an `out` is written to, and `**` may hold either."""
        return all(self._is_plain(module, node) for node in call.args) and all(
            word.arg not in ("key", "out", None) and self._is_plain(module, word.value) for word in call.keywords
        )

    def _matches(self, pattern: re.Pattern[str], module: str, node: ast.expr) -> bool:
        return isinstance(meaning := self._meaning(module, node), str) and bool(pattern.fullmatch(meaning))

    def _meaning(self, module: str, node: ast.expr) -> Meaning:
        words = ast.unparse(node).split(".")
        return self._look_up(module, words, _MOST_HOPS) if all(map(str.isidentifier, words)) else None

    def _look_up(self, module: str, words: list[str], hops: int) -> Meaning:
        """A name that is bound in several ways is unknown."""
        bindings, found = self._bindings[module], set[Meaning]()
        for node, alias in bindings[words[0]]:
            if isinstance(node, Import) and alias:
                found.add(self._follow([*self._imported(module, node, alias).split("."), *words[1:]], hops))
            else:
                found.add((module, node))
        for node, _ in bindings["*"]:
            base = origin(node, module, self._code.files[module]) if isinstance(node, ast.ImportFrom) else None
            if base in self._bindings and (self._bindings[base][words[0]] or self._bindings[base]["*"]):
                found.add(self._follow([*base.split("."), *words], hops))
        if not found:
            return ".".join(["builtins", *words])
        return found.pop() if len(found) == 1 else None

    def _follow(self, words: list[str], hops: int) -> Meaning:
        name = ".".join(words)
        own = [module for module in with_packages(name) if module in self._code.files]
        if not own:
            return name
        rest = words[own[-1].count(".") + 1 :]
        return self._look_up(own[-1], rest, hops - 1) if rest and hops else None

    def _imported(self, module: str, node: Import, alias: ast.alias) -> str:
        """The full name of what an import binds."""
        if isinstance(node, ast.ImportFrom):
            return f"{origin(node, module, self._code.files[module])}.{alias.name}"
        return alias.name if alias.asname else alias.name.partition(".")[0]


def names_on_import(statement: ast.AST) -> set[str]:
    return {node.id for node in _run_on_import(statement) if isinstance(node, ast.Name)}


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but without the bodies of functions."""
    yield node
    for child in [*node.decorator_list, *_header(node)] if isinstance(node, Function) else ast.iter_child_nodes(node):
        yield from _run_on_import(child)


def _header(function: Function) -> list[ast.expr]:
    """Its defaults and annotations, which are evaluated where it is defined."""
    arguments = function.args
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    annotations = [argument.annotation for argument in every if argument]
    return [node for node in (*arguments.defaults, *arguments.kw_defaults, *annotations, function.returns) if node]


def _bindings(statements: list[ast.stmt]) -> dict[str, list[tuple[ast.AST, ast.alias | None]]]:
    """The statements that may bind each name. Those in a class count too, as they can hide the module's there."""
    found: dict[str, list[tuple[ast.AST, ast.alias | None]]] = defaultdict(list)
    for statement in statements:
        nodes = list(_run_on_import(statement))
        in_loops = {name for node in nodes if isinstance(node, ast.comprehension) for name in ast.walk(node.target)}
        for node in nodes:
            if isinstance(node, Import):
                for alias in node.names:
                    found[(alias.asname or alias.name).partition(".")[0]].append((node, alias))
            elif isinstance(node, Definition):
                found[node.name].append((node, None))
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in in_loops:
                found[node.id].append((statement, None))
        for node in ast.walk(statement):
            for name in node.names if isinstance(node, ast.Global) else []:
                found[name].append((node, None))
    return found

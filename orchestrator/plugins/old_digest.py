"""The digest by which the first release knew a plugin, and by which its stores still do. It must never change.

It misses some edits, so it only serves to find old runs (`adoption`).
"""

import ast
import re
from collections.abc import Iterator

from gensweep.orchestrator.plugins.modules import origin, with_packages
from gensweep.orchestrator.plugins.syntax import Definition, defined, hashed, names_in, statements_of, text_of
from gensweep.worker.plugins import Code

EVERY_NAME = "*"
LOOKS_UP_NAMES = {"eval", "exec", "globals", "vars", "__name__"}
PLAIN_DECORATORS = {"cache", "contextmanager", "dataclass", "enable_grad", "inference_mode", "lru_cache", "no_grad"}
FINDS_SUBCLASSES = re.compile(r"__init_subclass__|__subclasses__|metaclass")
Need = tuple[str, str | None]  # a module, and a name in it; None is only what importing it does


def old_digest(code: Code, function: str) -> str:
    code = Code(code.module, {name: file for name, file in code.files.items() if name not in code.hidden}, code.version)
    return hashed(function, _reached(code, function) if code.files else [code.module, code.version])


def _reached(code: Code, function: str) -> list[str]:
    modules = {name: statements_of(file.text) for name, file in code.files.items()}
    counted: dict[str, set[int]] = {name: set() for name in modules}
    acting = {name: _acting(code, name, statements) for name, statements in modules.items()}
    waiting: list[Need] = [(code.module, function), *((name, None) for name in with_packages(code.module))]
    met: set[Need] = set()
    while waiting:
        module, name = need = waiting.pop()
        if need in met or module not in modules:
            continue
        met.add(need)
        for place, statement in enumerate(modules[module]):
            if name is None and isinstance(statement, ast.Import | ast.ImportFrom):  # it runs, used or not
                waiting += [(other, None) for other, _ in _needs(code, module, statement)]
            if place in acting[module] if name is None else name == EVERY_NAME or name in defined(statement):
                counted[module].add(place)
                waiting += _needs(code, module, statement)
    return sorted(str([text_of(modules[m][p]) for p in sorted(places)]) for m, places in counted.items() if places)


def _acting(code: Code, module: str, statements: list[ast.stmt]) -> set[int]:
    """The statements that may do more than define a name."""
    own = {
        name
        for statement in statements
        for name in defined(statement)
        if not isinstance(statement, ast.Import | ast.ImportFrom)
        or any(other in code.files for other, _ in _needs(code, module, statement))
    }

    finds_subclasses = any(FINDS_SUBCLASSES.search(file.text) for file in code.files.values())

    def acts(statement: ast.stmt) -> bool:
        if isinstance(statement, Definition):
            decorators = {ast.unparse(node).partition("(")[0].rpartition(".")[2] for node in statement.decorator_list}
            return not decorators <= PLAIN_DECORATORS or (finds_subclasses and isinstance(statement, ast.ClassDef))
        calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
        return not defined(statement) or not own.isdisjoint(names_in(*calls))

    return {place for place, statement in enumerate(statements) if acts(statement)}


def _needs(code: Code, module: str, statement: ast.stmt) -> Iterator[Need]:
    yield from ((module, EVERY_NAME if name in LOOKS_UP_NAMES else name) for name in names_in(statement))
    for node in ast.walk(statement):
        whole: list[str] = []  # modules that are bound to a name, through which anything in them can be reached
        if isinstance(node, ast.Import):
            whole = [alias.name if alias.asname else alias.name.partition(".")[0] for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (base := origin(node, module, code.files[module])):
            yield from ((base, alias.name) for alias in node.names)
            yield from ((package, None) for package in with_packages(base))
            whole = [f"{base}.{alias.name}" for alias in node.names]
        for other in code.files:
            if not set(whole).isdisjoint(with_packages(other)):
                yield from ((other, EVERY_NAME), (other, None))

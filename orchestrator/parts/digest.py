"""A hash of the code that a function can reach.

Editing a network must make new runs, and editing a measure in the same file must not. So the hash leaves out
comments, layout, and the definitions that nothing reached refers to. In doubt, a statement counts.
"""

import ast
import copy
import hashlib
import re
from collections.abc import Iterator

from orchestrator.parts.gathering import origin, with_packages
from worker.parts import Code

EVERY_NAME = "*"
LOOKS_UP_NAMES = {"eval", "exec", "globals", "vars", "__name__"}
# Any other decorator may enter its function in a registry, where a network finds it without naming it.
PLAIN_DECORATORS = {"cache", "contextmanager", "dataclass", "enable_grad", "inference_mode", "lru_cache", "no_grad"}
FINDS_SUBCLASSES = re.compile(r"__init_subclass__|__subclasses__|metaclass")
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Need = tuple[str, str | None]  # a module, and a name in it; None is only what importing it does


def digest(code: Code, function: str) -> str:
    reached = _reached(code, function) if code.files else [code.module, code.version]
    return hashlib.sha256(repr((function, reached)).encode()).hexdigest()[:16]


def _reached(code: Code, function: str) -> list[str]:
    modules = {name: _statements(file.text) for name, file in code.files.items()}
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
            if place in acting[module] if name is None else name == EVERY_NAME or name in _defined(statement):
                counted[module].add(place)
                waiting += _needs(code, module, statement)
    return sorted(str([_text(modules[m][p]) for p in sorted(places)]) for m, places in counted.items() if places)


def _statements(text: str) -> list[ast.stmt]:
    """With an import for each name, and without `if __name__ == "__main__"`."""
    statements: list[ast.stmt] = []
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                statements.append(single := copy.copy(statement))
                single.names = [alias]
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            statements += statement.orelse
        elif not _is_docstring(statement):
            statements.append(statement)
    return statements


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Definition):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if not any(isinstance(node, ast.Attribute | ast.Subscript) for target in targets for node in ast.walk(target)):
            return _names(*targets)
    return set()


def _acting(code: Code, module: str, statements: list[ast.stmt]) -> set[int]:
    """The statements that may do more than define a name."""
    own = {
        name
        for statement in statements
        for name in _defined(statement)
        if not isinstance(statement, ast.Import | ast.ImportFrom)
        or any(other in code.files for other, _ in _needs(code, module, statement))
    }

    finds_subclasses = any(FINDS_SUBCLASSES.search(file.text) for file in code.files.values())

    def acts(statement: ast.stmt) -> bool:
        if isinstance(statement, Definition):
            decorators = {ast.unparse(node).partition("(")[0].rpartition(".")[2] for node in statement.decorator_list}
            return not decorators <= PLAIN_DECORATORS or (finds_subclasses and isinstance(statement, ast.ClassDef))
        calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
        return not _defined(statement) or not own.isdisjoint(_names(*calls))

    return {place for place, statement in enumerate(statements) if acts(statement)}


def _needs(code: Code, module: str, statement: ast.stmt) -> Iterator[Need]:
    yield from ((module, EVERY_NAME if name in LOOKS_UP_NAMES else name) for name in _names(statement))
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


def _names(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _text(node: object) -> str:
    """As `ast.dump`, but the same in every version of Python, each of which adds empty fields."""
    if isinstance(node, list):
        return f"[{','.join(_text(item) for item in node if not _is_docstring(item))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = (f"{name}={_text(value)}" for name, value in ast.iter_fields(node) if value is not None and value != [])
    return f"{type(node).__name__}({','.join(fields)})"

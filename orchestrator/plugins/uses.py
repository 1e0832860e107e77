"""Where a file uses certain functions, under whatever names it has imported them."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Use:
    function: str  # the last word of its real name
    line: int
    call: ast.Call | None  # none where the function is only passed on

    def argument(self, place: int | None, name: str) -> ast.expr | None:
        if self.call is None:
            return None
        if place is not None and place < len(self.call.args):
            return self.call.args[place]
        return next((word.value for word in self.call.keywords if word.arg == name), None)


def uses(tree: ast.Module, functions: re.Pattern[str]) -> Iterator[Use]:
    """`functions` matches full names, such as `torch.hub.load`."""
    nodes = list(ast.walk(tree))
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    imports = list(_imports(nodes))
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            found = next(filter(functions.fullmatch, _meanings(node, imports)), None)
            if found:
                yield Use(found.rpartition(".")[2], node.lineno, calls.get(node))


def names_used(tree: ast.Module) -> set[str]:
    """The full names of all that a file may import or refer to."""
    nodes = list(ast.walk(tree))
    imports = list(_imports(nodes))
    references = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    return {full for _, full in imports} | {name for node in references for name in _meanings(node, imports)}


def _meanings(node: ast.expr, imports: list[tuple[str, str]]) -> list[str]:
    written = _dotted(node)
    first, dot, rest = written.partition(".")
    meant = [f"{full}{dot}{rest}" for name, full in imports if name == first]
    meant += [full.replace("*", written) for name, full in imports if name == "*"]
    return [*meant, written]


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Each name that is bound, with the full name of what it stands for."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.asname, alias.name) for alias in node.names if alias.asname)
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)

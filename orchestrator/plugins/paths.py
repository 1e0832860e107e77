"""The path that an expression stands for, as far as it can be told without running it."""

import ast
import os
from collections.abc import Iterator
from pathlib import PurePath

from gensweep.orchestrator.plugins.syntax import Function

UNKNOWN = "\0"  # stands for any text, and is in no real path
Scope = ast.Module | Function | ast.Lambda
_MOST_HOPS = 20  # from a name to its value, which may go round in a circle


class Paths:
    """Of the expressions in one file."""

    def __init__(self, tree: ast.Module, path: str) -> None:
        self._path = path
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        declarations = (node for node in self._parents if isinstance(node, ast.Global | ast.Nonlocal))
        self._rebound = {name for node in declarations for name in node.names}

    def of(self, node: ast.expr | None, hops: int = _MOST_HOPS) -> str:
        match node if hops else None:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id="__file__"):
                return self._path
            case ast.Name() as name:
                return self.of(self.value(name), hops - 1)
            case ast.JoinedStr(values=pieces):
                return "".join(self.of(piece, hops) for piece in pieces)
            case ast.FormattedValue(value=value, conversion=-1, format_spec=None):
                return self.of(value, hops)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.of(left, hops) + self.of(right, hops)
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return os.path.join(self.of(left, hops), self.of(right, hops))
            case ast.Attribute(value=value, attr="parent"):
                return _above(self.of(value, hops), 1)
            case ast.Subscript(value=ast.Attribute(value=value, attr="parents"), slice=ast.Constant(value=int(place))):
                return _above(self.of(value, hops), place + 1)
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called) as function, args=args, keywords=[]):
                owner = self.of(function.value, hops) if isinstance(function, ast.Attribute) else UNKNOWN
                return _result(called, owner, [self.of(argument, hops) for argument in args])
        return UNKNOWN

    def value(self, node: ast.expr | None) -> ast.expr | None:
        """What a name is given, if that happens just once. Any other expression is its own value."""
        if not isinstance(node, ast.Name):
            return node
        scope: ast.AST | None = node
        while (scope := self._parents.get(scope) if scope else None) and node.id not in self._rebound:
            if isinstance(scope, Scope) and (bindings := [each for each in _within(scope) if _binds(each, node.id)]):
                given = self._parents[bindings[0]] if len(bindings) == 1 else None
                if isinstance(given, ast.withitem):
                    return given.context_expr
                return given.value if isinstance(given, ast.Assign | ast.AnnAssign) else None
        return None


def _result(called: str, owner: str, arguments: list[str]) -> str:
    match called, arguments:
        case "str" | "fspath", [path]:
            return path
        case "Path" | "join", [first, *others] if owner == UNKNOWN:  # not a string's `join`
            return os.path.join(first, *others)
        case "joinpath", _:
            return os.path.join(owner, *arguments)
        case "with_name", [name]:
            return os.path.join(_above(owner, 1), name)
        case "dirname", [path] if UNKNOWN not in path:
            return os.path.dirname(path)
        case (("abspath" | "absolute" | "expanduser" | "realpath" | "resolve"), ([] | [_])):
            path = arguments[0] if arguments else owner
            function = {"absolute": "abspath", "resolve": "realpath"}.get(called, called)
            return path if UNKNOWN in path else str(getattr(os.path, function)(path))
    return UNKNOWN


def _above(path: str, levels: int) -> str:
    parents = PurePath(path).parents
    return str(parents[levels - 1]) if UNKNOWN not in path and levels <= len(parents) else UNKNOWN


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Scope):
            yield from _within(child)


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == name
    return isinstance(node, ast.arg) and node.arg == name

"""A module's statements, and their text without comments or layout. Digests in stores depend on all of this."""

import ast
import copy
import hashlib

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom


def statements_of(source: str) -> list[ast.stmt]:
    """With an import for each name, and without `if __name__ == "__main__"` and `@gensweep.declare(…)`."""
    statements: list[ast.stmt] = []
    for statement in ast.parse(source).body:
        if isinstance(statement, Import):
            for alias in statement.names:
                statements.append(single := copy.copy(statement))
                single.names = [alias]
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            statements += statement.orelse
        elif not is_docstring(statement):
            statements.append(statement)
    _remove_declarations(statements)
    return statements


def _remove_declarations(statements: list[ast.stmt]) -> None:
    """They change no number, so adding one must make neither new runs nor a new column."""
    spellings = set[str]()
    for statement in statements:
        if isinstance(statement, Function):
            statement.decorator_list = [node for node in statement.decorator_list if not _declares(node, spellings)]
        spellings = {name for name in spellings if name.partition(".")[0] not in defined(statement)}
        match statement:
            case ast.Import(names=[ast.alias(name="gensweep", asname=alias)]):
                spellings.add(f"{alias or 'gensweep'}.declare")
            case ast.ImportFrom(module="gensweep", level=0, names=[ast.alias(name="declare", asname=alias)]):
                spellings.add(alias or "declare")


def _declares(decorator: ast.expr, spellings: set[str]) -> bool:
    """An argument that is not a constant may run the user's code."""
    return (
        isinstance(decorator, ast.Call)
        and ast.unparse(decorator.func) in spellings
        and all(isinstance(node, ast.Constant) for node in (*decorator.args, *(k.value for k in decorator.keywords)))
    )


def defined(statement: ast.AST) -> set[str]:
    """The names that a definition, an import or an assignment to plain names binds."""
    if isinstance(statement, Definition):
        return {statement.name}
    if isinstance(statement, Import):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if not any(isinstance(node, ast.Attribute | ast.Subscript) for target in targets for node in ast.walk(target)):
            return names_in(*targets)
    return set()


def names_in(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def text_of(node: object) -> str:
    """As `ast.dump`, but the same in every version of Python, each of which adds empty fields."""
    if isinstance(node, list):
        return f"[{','.join(text_of(item) for item in node if not is_docstring(item))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = (f"{name}={text_of(value)}" for name, value in ast.iter_fields(node) if value is not None and value != [])
    return f"{type(node).__name__}({','.join(fields)})"


def hashed(function: str, texts: list[str]) -> str:
    return hashlib.sha256(repr((function, texts)).encode()).hexdigest()[:16]

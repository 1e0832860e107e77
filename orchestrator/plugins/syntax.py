"""A module's statements, and their text without comments or layout. Digests in stores depend on all of this."""

import ast
import copy
import hashlib

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom


def statements_of(source: str) -> list[ast.stmt]:
    """With an import for each name, and without `if __name__ == "__main__"`."""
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
    return statements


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

"""A hash of the code that a function can reach.

Editing a network must make new runs, and editing a measure in the same file must not. So the hash leaves out
comments, layout, and the definitions that nothing reached refers to. In doubt, a statement counts.
For a single file with nothing unusual in it, it equals `old_digest`.
"""

import ast
from collections.abc import Iterator

from gensweep.orchestrator.plugins.effects import Effects, names_on_import
from gensweep.orchestrator.plugins.modules import imported, origin, with_packages
from gensweep.orchestrator.plugins.syntax import Definition, Import, defined, hashed, names_in, statements_of, text_of
from gensweep.worker.plugins import Code, Load

EVERY_NAME = "*"
USED_BY_PYTHON = {"__builtins__", "__getattr__", "__package__", "__path__"}  # in a module, with nobody naming them
LOOKS_IN_ITS_MODULE = {"globals", "vars", "__name__"}
LOOKS_ANYWHERE = {
    *("eval", "exec", "builtins", "__builtins__", "__import__", "import_module", "resolve_name", "runpy", "pydoc"),
    *("__globals__", "f_globals", "f_locals", "getmodule", "get_type_hints", "get_objects", "hydra"),
}
READS_DOCSTRINGS = {"__doc__", "getdoc", "getsource", "getsourcelines", "pydoc"}

Need = tuple[str, str | None]  # a module, and a name in it; None is only what importing it does
Modules = dict[str, list[ast.stmt]]
Counted = dict[str, dict[int, ast.AST]]  # by module and place: a statement, or the part of it that acts


def digest(code: Code, function: str) -> str:
    return hashed(function, _texts(code, function) if code.files else [code.module, code.version])


def doubts(code: Code, function: str) -> list[str]:
    """A warning for each line that the function reaches, and that may run code which the digest does not see."""
    if not any(load.doubt for load in code.loads):
        return []
    return [
        f"Warning: {code.files[load.module].path}, line {load.line} {load.doubt}. Write its name out, or import it."
        for module, statements in _count(code, function)[1].items()
        for statement in statements.values()
        for load in _loads(code, module, statement)
        if load.doubt
    ]


def _count(code: Code, function: str) -> tuple[Modules, Counted]:
    modules = {name: statements_of(file.text) for name, file in code.files.items()}
    counted = _reach(code, modules, [(code.module, function), *((name, None) for name in with_packages(code.module))])
    words = _words(counted)
    if words & LOOKS_ANYWHERE or {"sys", "modules"} <= words:
        counted = {name: dict(enumerate(statements)) for name, statements in modules.items()}
    return modules, counted


def _loads(code: Code, module: str, statement: ast.AST) -> list[Load]:
    lines = {node.lineno for node in ast.walk(statement) if isinstance(node, ast.Name | ast.Attribute)}
    return [load for load in code.loads if load.module == module and load.line in lines]


def _texts(code: Code, function: str) -> list[str]:
    """One for each module that matters, with its name unless it is the function's own."""
    modules, counted = _count(code, function)
    words, matter, texts = _words(counted), _that_matter(code, modules, counted), []
    for module, statements in modules.items():
        lines: list[str] = []
        for place, statement in enumerate(statements):
            # Where a module is first imported decides what it sees and what it overwrites, also if it is never used.
            imports = dict.fromkeys(f"import {name}" for name in _runs(code, module, statement) if name in matter)
            lines += [line for line in imports if line not in lines]
            if counts := counted[module].get(place):
                lines += [text_of(counts), *(load.digest for load in _loads(code, module, counts))]
        if words & READS_DOCSTRINGS:
            lines += _docstrings(code.files[module].text, counted[module])
        if module in matter or (words & READS_DOCSTRINGS and lines):
            texts.append(str(lines if module == code.module else (module, lines)))
    return sorted(texts)


def _reach(code: Code, modules: Modules, waiting: list[Need]) -> Counted:
    effects, met = Effects(code, modules), set[Need]()
    binds = {module: [_binds(statement) for statement in statements] for module, statements in modules.items()}
    counted: Counted = {name: {} for name in modules}
    while waiting:
        module, name = need = waiting.pop()
        if need in met or module not in modules:
            continue
        met.add(need)
        if name is None:
            waiting += [(module, special) for special in USED_BY_PYTHON]
        else:  # a package has its modules as names
            waiting += _all_of(code, f"{module}.{name}")
        for place, statement in enumerate(modules[module]):
            if name is None:
                waiting += [(other, None) for other in _runs(code, module, statement)]
                if effect := effects.of(module, statement):
                    counted[module].setdefault(place, effect)
                    waiting += _needs(code, module, effect)
            elif name == EVERY_NAME or name in binds[module][place]:
                counted[module][place] = statement
                waiting += _needs(code, module, statement)
    return counted


def _binds(statement: ast.stmt) -> set[str]:
    declared = (name for node in ast.walk(statement) if isinstance(node, ast.Global) for name in node.names)
    return defined(statement).union(declared)


def _needs(code: Code, module: str, statement: ast.AST) -> Iterator[Need]:
    names = names_in(statement)
    yield from ((module, name) for name in names)
    if _looks_in_its_module(statement):
        yield module, EVERY_NAME
    for node in ast.walk(statement):
        yield from ((other, None) for other in _runs(code, module, node))
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _all_of(code, alias.name if alias.asname else alias.name.partition(".")[0])
        elif isinstance(node, ast.ImportFrom) and (base := origin(node, module, code.files[module])):
            for alias in node.names:
                yield from _all_of(code, base) if alias.name == "*" else [(base, alias.name)]
        elif isinstance(node, ast.ClassDef):  # in which Python reads __name as _Class__name
            yield from ((module, f"_{node.name.lstrip('_')}{name}") for name in names if name.startswith("__"))


def _looks_in_its_module(statement: ast.AST) -> bool:
    """`getLogger(__name__)` does not. Nor does `vars(x)`: if x is a module, the way to it has made all of it count."""
    let_off: set[ast.AST] = set()
    for call in ast.walk(statement):
        if isinstance(call, ast.Call) and len(call.args) == 1 and not isinstance(call.args[0], ast.Starred):
            called, argument = ast.unparse(call.func), call.args[0]
            if called == "vars":
                let_off.add(call.func)
            elif called.rpartition(".")[2] == "getLogger" and ast.unparse(argument) == "__name__":
                let_off.add(argument)
    names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and node not in let_off}
    return bool(names & LOOKS_IN_ITS_MODULE) or "locals" in names_on_import(statement)


def _all_of(code: Code, bound: str) -> Iterator[Need]:
    """Through a module that is bound to a name, anything in it can be reached."""
    for module in code.files:
        if bound in with_packages(module):
            yield from ((module, EVERY_NAME), (module, None))


def _runs(code: Code, module: str, node: ast.AST) -> list[str]:
    """The user's modules that an import runs, in that order."""
    named = imported(node, module, code.files[module]) if isinstance(node, Import) else []
    return [package for name in named for package in with_packages(name) if package in code.files]


def _that_matter(code: Code, modules: Modules, counted: Counted) -> set[str]:
    """The modules with a statement that counts, and those through which they are imported."""
    imports = {
        module: {name for statement in statements for name in _runs(code, module, statement)}
        for module, statements in modules.items()
    }
    running, matter = set(with_packages(code.module)), {module for module in modules if counted[module]}
    for _ in modules:
        running = running.union(matter, *(imports.get(module, ()) for module in running))
    for _ in modules:
        matter |= {module for module in running if imports.get(module, set()) & matter}
    return matter


def _words(counted: Counted) -> set[str]:
    """The names, attributes and imports in the statements, and the special names in their strings."""
    nodes = [node for statements in counted.values() for each in statements.values() for node in ast.walk(each)]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    words: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            words.add(node.id)
        elif isinstance(node, ast.Attribute) and not (node in called and node.attr in ("eval", "modules")):  # torch's
            words.add(node.attr)
        elif isinstance(node, Import):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            words.update(word for name in names for word in name.split("."))
        elif isinstance(node, ast.Constant) and str(node.value).startswith(("__", "f_", "modules")):
            words.add(str(node.value))
    return words


def _docstrings(source: str, counted: dict[int, ast.AST]) -> list[str]:
    inner = [node for place in sorted(counted) for node in ast.walk(counted[place]) if isinstance(node, Definition)]
    holders: list[ast.Module | Definition] = [ast.parse(source), *inner]
    texts = [ast.get_docstring(node, clean=False) for node in holders]
    return list(map(repr, texts)) if any(texts) else []

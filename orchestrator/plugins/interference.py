"""A measure's file is no part of a run's id, but it is imported before training, and shares the network's modules."""

from collections.abc import Iterator, Sequence

from gensweep.orchestrator.plugins.effects import Effects, names_on_import
from gensweep.orchestrator.plugins.modules import imported
from gensweep.orchestrator.plugins.syntax import Import, defined, statements_of
from gensweep.worker.plugins import Code, Plugin


def interferences(plugins: Sequence[Plugin]) -> list[str]:
    """A warning for each statement by which a measure's file may change what is trained."""
    trained = {module for plugin in plugins if plugin.slot for module in plugin.code.files}
    places = (place for plugin in plugins if not plugin.slot for place in _places(plugin.code, trained))
    return [
        f"Warning: {place} may change the code that is trained, and editing it makes no new runs. If it does, move it "
        "into that code's file."
        for place in dict.fromkeys(places)
    ]


def _places(code: Code, trained: set[str]) -> Iterator[str]:
    modules = {name: statements_of(file.text) for name, file in code.files.items()}
    effects = Effects(code, modules)
    for module in sorted(modules.keys() - trained):
        file, shared = code.files[module], set[str]()
        for statement in modules[module]:
            if isinstance(statement, Import):
                for other in trained.intersection(imported(statement, module, file), modules):
                    shared |= defined(statement) or {name for each in modules[other] for name in defined(each)}
            elif (effect := effects.of(module, statement)) and shared & names_on_import(effect):
                yield f"{file.path}, line {statement.lineno}"

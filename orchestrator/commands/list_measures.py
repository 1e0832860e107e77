"""`gensweep measures`: every built-in measure, for a terminal or for the manual."""

from rich.table import Table

from gensweep.orchestrator.view.wording import plain_console
from gensweep.traits import Traits
from gensweep.worker.measures import FAMILIES, MEASURES

COLUMNS = ("measure", "formula", "traits", "settings", "source", "passes", "version")
COST = "`passes` is the rough cost of a measure by itself, in forward passes over CIFAR-10; an epoch is about three."
TRAITS = "Traits: it is meant to rise, or fall, as the gap grows; `log` is a logarithm; `test` reads the test set."
VERSIONS = (
    "A version rises when a measure's numbers are corrected; `1, 2` is 1 on built-in networks, and 2 on your own."
)


def list_measures(as_markdown: bool) -> None:
    if as_markdown:
        print(markdown())
        return
    console = plain_console(soft_wrap=False)
    for family in FAMILIES:
        table = Table(box=None, pad_edge=False, padding=(0, 1, 1, 1))
        table.add_column(family, no_wrap=True)
        table.add_column("formula, source, [traits] and settings")
        table.add_column("passes", justify="right")
        table.add_column("version", no_wrap=True)
        for name, formula, traits, settings, source, *rest in _rows(family):
            table.add_row(name, f"{formula} ({source}) [{traits}]{settings and f' Set by {settings}.'}", *rest)
        console.print(table)
    console.print(COST, TRAITS, VERSIONS, "A heading names all the measures under it, and `all` names every one.")


def markdown() -> str:
    sections = []
    for family in FAMILIES:
        rows = [COLUMNS, ("---",) * len(COLUMNS), *((f"`{name}`", *rest) for name, *rest in _rows(family))]
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
        sections.append("\n".join([f"### `{family}`", "", *lines]))
    return "\n\n".join([COST, TRAITS, VERSIONS, *sections])


def _rows(family: str) -> list[tuple[str, ...]]:
    return [
        (
            name,
            measure.formula,
            _in_words(measure.traits),
            ", ".join(measure.settings),
            measure.source,
            f"{measure.passes:g}",
            ", ".join(map(str, sorted({measure.version, measure.own_network_version}))),
        )
        for name, measure in MEASURES.items()
        if measure.family == family
    ]


def _in_words(traits: Traits) -> str:
    words = {traits.direction or "": True, "log": traits.is_logarithm, "test": traits.sees_test_set}
    return ", ".join(word for word, holds in words.items() if word and holds)

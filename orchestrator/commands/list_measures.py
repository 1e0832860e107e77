"""`gensweep measures`: every built-in measure, for a terminal or for the manual."""

from rich.table import Table

from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.measures import FAMILIES, MEASURES

COLUMNS = ("measure", "formula", "settings", "source", "passes")
COST = "`passes` is the rough cost of a measure by itself, in forward passes over CIFAR-10; an epoch is about three."


def list_measures(as_markdown: bool) -> None:
    if as_markdown:
        print(markdown())
        return
    console = plain_console(soft_wrap=False)
    for family in FAMILIES:
        table = Table(box=None, pad_edge=False, padding=(0, 1, 1, 1))
        table.add_column(family, no_wrap=True)
        table.add_column("formula, source and settings")
        table.add_column("passes", justify="right")
        for name, formula, settings, source, passes in _rows(family):
            table.add_row(name, f"{formula} ({source}){settings and f' Set by {settings}.'}", passes)
        console.print(table)
    console.print(f"{COST} A heading names all the measures under it, and `all` names every one.")


def markdown() -> str:
    sections = []
    for family in FAMILIES:
        rows = [COLUMNS, ("---",) * len(COLUMNS), *((f"`{name}`", *rest) for name, *rest in _rows(family))]
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
        sections.append("\n".join([f"### `{family}`", "", *lines]))
    return "\n\n".join([COST, *sections])


def _rows(family: str) -> list[tuple[str, ...]]:
    return [
        (name, measure.formula, ", ".join(measure.settings), measure.source, f"{measure.passes:g}")
        for name, measure in MEASURES.items()
        if measure.family == family
    ]

"""`gensweep measures`: every built-in measure, for a terminal or for the manual."""

from rich.table import Table

from gensweep.orchestrator.view.wording import plain_console
from gensweep.worker.measures import FAMILIES, MEASURES
from gensweep.worker.measures.registry import Measure

LEGEND = (
    "`traits` says whether the measure is meant to rise or fall as the gap grows. `log` marks a logarithm.",
    "`needs` is what it uses besides the network: the training examples with their `labels`, or only their `inputs`; "
    "`test data`; the `first weights`, before training; the weights after `epoch 1`; each epoch's `losses`; the run's "
    "`milestone`; or `retraining`.",
    "`survives` lists the changes to a network that leave the value unchanged, at the default settings. `rescaling` "
    "multiplies one layer of a ReLU network by c and divides the next by c; `logit scale` multiplies the last layer by "
    "c. Neither changes a prediction, or the gap in accuracy.",
    "`passes` is the rough cost of the measure alone, in forward passes over CIFAR-10. An epoch costs about three.",
    "`version` goes up when a measure's numbers are corrected. `1, 2` means 1 on built-in networks, and 2 on your own.",
    "To select several measures, give a family's name, `cheap` for those that cost under one pass, or `all` for every "
    "one that needs no retraining.",
)


def list_measures(as_markdown: bool) -> None:
    if as_markdown:
        print(markdown())
        return
    console = plain_console(soft_wrap=False)
    for family in FAMILIES:
        table = Table(box=None, pad_edge=False, padding=(0, 1, 1, 1))
        table.add_column(family, no_wrap=True)
        table.add_column("formula and source")
        table.add_column("passes", justify="right")
        for row in _rows(family):
            facts = (f"{key}: {row[key]}" for key in ("traits", "needs", "survives", "settings", "version") if row[key])
            table.add_row(row["measure"], f"{row['formula']} ({row['source']})\n{'; '.join(facts)}", row["passes"])
        console.print(table)
    console.print(*LEGEND, sep="\n")


def markdown() -> str:
    sections = ["\n".join(f"- {line}" for line in LEGEND)]
    for family in FAMILIES:
        rows = [row | {"measure": f"`{row['measure']}`"} for row in _rows(family)]
        cells = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells]
        sections.append("\n".join([f"### `{family}`", "", *lines]))
    return "\n\n".join(sections)


def _rows(family: str) -> list[dict[str, str]]:
    return [{"measure": name} | _cells(measure) for name, measure in MEASURES.items() if measure.family == family]


def _cells(measure: Measure) -> dict[str, str]:
    direction = measure.traits.direction or ""
    return {
        "formula": measure.formula,
        "traits": f"{direction}, log" if measure.traits.is_logarithm else direction,
        "needs": ", ".join(measure.needs) or "nothing",
        "survives": ", ".join(measure.survives) or "neither",
        "settings": ", ".join(measure.settings),
        "source": measure.source,
        "passes": f"{measure.passes:g}",
        "version": ", ".join(map(str, sorted({measure.version, measure.own_network_version}))),
    }

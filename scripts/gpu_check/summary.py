"""The check's last words."""

from scripts.gpu_check.rows import FILE, Row, Rows
from scripts.gpu_check.rungs import NETWORKS

HEADINGS = ["rung", "epoch, s", "× tutorial", "× resident", "study, hours", "of them steps"]


def summary(rows: Rows) -> str:
    projection = rows.notes["projection"]
    lines = [f"On the {rows.all['machine']['gpu']}; pairs are for the smallest and the largest network.", ""]
    table = [HEADINGS, *(_cells(name, rung, projection) for name, rung in projection.items())]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines += ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    if not projection:
        lines = ["No hours are projected: that takes the rows `groups` and `start-up`, and a rung on both networks."]
    lines.append("")
    lines += [f"{name}: {row['status']}, {row['error']}" for name, row in rows.all.items() if row.get("error")]
    lines += [f"{name}: eager, as {row['why_eager']}" for name, row in rows.all.items() if row.get("why_eager")]
    if rows.notes["pretend"]:
        lines.append("This was a rehearsal on the CPU: its times and hours say nothing of any GPU.")
    lines.append(f"{len(rows.passed)} of {len(rows.all)} rows passed. See {rows.out.location_of(FILE)}.")
    return "\n".join(lines)


def _cells(name: str, rung: Row, projection: dict[str, Row]) -> list[str]:
    ours = [rung["epoch_seconds"][network] for network in NETWORKS]

    def gain(baseline: str) -> str:
        if baseline not in projection:
            return ""
        theirs = projection[baseline]["epoch_seconds"].values()
        return ", ".join(f"{slow / fast:.1f}" for slow, fast in zip(theirs, ours, strict=True))

    hours = (f"{value:,.1f}" for value in (rung["hours"], rung["hours_of"]["steps"]))
    return [name, ", ".join(f"{value:,.2f}" for value in ours), gain("tutorial"), gain("resident"), *hours]

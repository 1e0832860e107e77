"""Stores built by hand from docs/store.md, so that these tests do not depend on the code that writes real ones."""

import json
import time

import pyarrow as pa
import pyarrow.parquet as pq


def run_id(number):
    return f"{number:016x}"


class Store:
    def __init__(self, path, axes):
        self.path = path
        self.manifest = {"format": 1, "name": "trial", "axes": axes, "runs": [], "fingerprints": {}}
        self.save()

    def save(self):
        self.file("store.json").write_text(json.dumps(self.manifest))

    def file(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def plan(self, number, group="control", measures=("sotl",), **settings):
        run = {"run_id": run_id(number), "group": group, "settings": settings, "measures": list(measures)}
        self.manifest["runs"].append(run)
        self.save()

    def finish(self, number, gap, group="control", state="converged", outcomes=(), **settings):
        row = {"run_id": run_id(number), "group": group, "state": state, "settings": json.dumps(settings)}
        row["attempt"] = "0001-00000000"
        row |= {"epochs": 7, "test_accuracy": None if gap is None else 1 - gap, "gap": gap} | dict(outcomes)
        pq.write_table(pa.Table.from_pylist([row]), self.file(f"runs/{run_id(number)}.parquet"))

    def measure(self, number, *rows, data_set="measures"):
        blank = {"run_id": run_id(number), "settings": {}, "value": None, "standard_error": None, "reason": None}
        filled = [blank | row | {"settings": json.dumps(row.get("settings", {}))} for row in rows]
        pq.write_table(pa.Table.from_pylist(filled), self.file(f"{data_set}/{run_id(number)}.parquet"))

    def snapshots(self, number, *rows, attempt="0001-00000000"):
        blank = {"run_id": run_id(number), "attempt": attempt, "epoch": None, "milestone": None, "gap": None}
        table = pa.Table.from_pylist([blank | row for row in rows])
        pq.write_table(table, self.file(f"snapshots/{run_id(number)}.parquet"))

    def measure_early(self, number, *rows, attempt="0001-00000000"):
        self.measure(number, *({"attempt": attempt} | row for row in rows), data_set="snapshot_measures")

    def declare(self, **traits_by_digest):
        self.file("traits.json").write_text(json.dumps(traits_by_digest))

    def add(self, number, gap, sotl, group="control", state="converged", listed=True, **settings):
        if listed:
            self.plan(number, group, **settings)
        self.measure(number, {"measure": "sotl", "value": sotl})
        self.finish(number, gap, group, state, **settings)

    def attempt(self, number, name, state, age=0, error=None):
        status = {"state": state, "epoch": 3, "loss": 0.5, "error": error, "updated": time.time() - age}
        self.file(f"attempts/{run_id(number)}/{name}.status.json").write_text(json.dumps(status))

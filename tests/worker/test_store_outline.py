"""A survey gives the same answers from outlines as from the rows, and reads no more than it needs."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gensweep.format import checksum, layout
from gensweep.worker.config import MeasureRequest
from gensweep.worker.store import Store, outline
from gensweep.worker.store.survey import survey, survey_unsettled

RUN, OTHER, ATTEMPT = "0" * 16, "1" * 16, "0002-00000000"
DATA_SETS = [*layout.SCHEMAS, *layout.SNAPSHOT_SCHEMAS]
SOTL, MINE = MeasureRequest("sotl"), MeasureRequest("mine", '{"code": "é"}')
# Text that could be taken for the start of an outline, or for the checksum.
NOTE = f'{outline.HEADING}{outline.VERSION} runs/{RUN}.parquet\n{{"state": "diverged"}}\n{checksum.BLANK}'


def measured(request, **more):
    return {"measure": request.name, "settings": request.settings, "value": 1.0, **more}


ROWS = {
    "runs": [{"state": "converged", "epochs": 5, "attempt": ATTEMPT, "train_loss": float("inf"), "note": NOTE}],
    "measures": [measured(SOTL), measured(MINE)],
    "curves": [{"epoch": epoch, "loss": 1 / epoch} for epoch in range(1, 6)],
    "snapshots": [
        *({"attempt": ATTEMPT, "epoch": epoch} for epoch in (0, 2)),
        {"attempt": ATTEMPT, "epoch": 3, "milestone": "loss=0.4"},
        {"attempt": ATTEMPT, "milestone": "error=0"},
        {"attempt": "0001-00000000", "epoch": 4},
    ],
    "snapshot_measures": [
        *(measured(SOTL, attempt=ATTEMPT, epoch=epoch) for epoch in (0, 2, 3)),
        measured(MINE, attempt=ATTEMPT, epoch=2),
        measured(MINE, attempt="0001-00000000", epoch=3),
    ],
}


def fill(store, *run_ids):
    store.create()
    for run_id in run_ids:
        for data_set, rows in ROWS.items():
            store.write_rows(data_set, run_id, rows)
        for moment in layout.MOMENTS:
            store.write(layout.weights_file(layout.weights_folder(run_id, ATTEMPT), moment), b"")
    return store


@pytest.fixture
def folder(tmp_path):
    fill(Store(str(tmp_path / "store")), RUN, OTHER)
    return tmp_path / "store"


def state_in(folder):
    """A survey of one run tries its files, and a survey of several lists the folders."""
    alone, together = (survey(Store(str(folder)), ids)[RUN] for ids in ([RUN], [RUN, OTHER]))
    assert alone == together
    return alone


def save_anew(path, **changes):
    """As the first release writes a table, and as another program does."""
    table = pq.read_table(path)
    pq.write_table(pa.Table.from_pylist([row | changes for row in table.to_pylist()], table.schema), path)


def test_outlines_say_what_the_rows_say_and_nothing_is_decoded(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(pq, "ParquetFile")
        state = state_in(folder)
    assert state.row.items() >= ROWS["runs"][0].items() and state.has_curve and not state.damaged
    assert state.measures == {SOTL, MINE}
    assert state.snapshots == {0: 0, 2: 2, "loss=0.4": 3, "error=0": None}
    assert state.snapshot_measures == {0: {SOTL}, 2: {SOTL, MINE}, 3: {SOTL}}
    monkeypatch.setattr(outline, "VERSION", outline.VERSION + 1)  # so that the rows are decoded
    assert state_in(folder) == state


def test_a_file_that_another_program_has_rewritten_counts_by_its_rows(folder):
    store = Store(str(folder))
    store.write_rows("runs", RUN, [ROWS["runs"][0] | {"note": None}])
    before = state_in(folder)
    for data_set in DATA_SETS:
        save_anew(folder / layout.table_file(data_set, RUN))
    assert state_in(folder) == before
    save_anew(folder / layout.table_file("measures", RUN), measure="margin", settings="{}")
    assert state_in(folder).measures == {MeasureRequest("margin")}


def test_an_outline_without_its_checksum_is_not_believed(folder):
    path = folder / layout.table_file("measures", RUN)
    copied = {"outline": pq.read_metadata(path).metadata[b"outline"]}
    pq.write_table(pq.read_table(path).slice(1).replace_schema_metadata(copied), path)
    assert state_in(folder).measures == {MINE}


@pytest.mark.parametrize("data_set", DATA_SETS)
def test_any_flipped_bit_is_named_or_changes_nothing(folder, data_set):
    name, store = layout.table_file(data_set, RUN), Store(str(folder))
    content, before = store.read(name), state_in(folder)
    mark = content.rindex(checksum.MARK)
    for place in range(0, len(content), 7):
        (folder / name).write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        state = survey(store, [RUN])[RUN]
        assert state.damaged == [name] or (mark <= place < mark + len(checksum.MARK) and state == before)


@pytest.mark.parametrize("data_set", DATA_SETS)
def test_another_runs_file_is_named(folder, data_set):
    shutil.copy(folder / layout.table_file(data_set, OTHER), folder / layout.table_file(data_set, RUN))
    assert state_in(folder).damaged == [layout.table_file(data_set, RUN)]


def test_deleted_files_and_broken_links_count_as_missing(folder):
    for data_set in ("measures", "curves", "snapshots"):
        (folder / layout.table_file(data_set, RUN)).unlink()
    final = folder / layout.weights_file(layout.weights_folder(RUN, ATTEMPT), "final")
    final.unlink()
    final.symlink_to(folder / "elsewhere")
    state = state_in(folder)
    assert state.row and state.lacks_weights and not (state.measures or state.has_curve or state.snapshots)
    (folder / layout.table_file("runs", RUN)).unlink()
    assert state_in(folder).state == "pending"


def test_a_survey_of_one_run_lists_no_folder_of_all_runs(folder):
    program = (
        "import sys; from gensweep.worker.store import Store; from gensweep.worker.store.survey import survey\n"
        "sys.addaudithook(lambda event, given: event == 'os.scandir' and print(given[0]))\n"
        "assert survey(Store(sys.argv[1]), sys.argv[2:])[sys.argv[2]].snapshots"
    )

    def listed(*run_ids):
        return subprocess.check_output([sys.executable, "-c", program, folder, *run_ids], text=True).split()

    assert str(folder / "runs") in listed(RUN, OTHER)
    assert all(RUN in path or path.endswith(layout.LEASES) for path in listed(RUN))


def test_only_the_attempts_of_unsettled_runs_are_read(folder):
    store = Store(str(folder))
    for run_id in (RUN, OTHER):
        store.write_json(layout.attempt_file(run_id, ATTEMPT, layout.STATUS), {"state": "failed"})
    store.delete(layout.table_file("runs", OTHER))
    full = survey(store, [RUN, OTHER])
    brief = survey_unsettled(store, [RUN, OTHER], lambda _, state: bool(state.row))
    assert full[RUN].has_failed and brief == full | {RUN: replace(full[RUN], attempt={})}

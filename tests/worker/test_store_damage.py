"""Damage to any stored file is noticed or changes nothing, and what was lost is made again."""

import random
import shutil
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

from gensweep.worker.config import Options, Run, RunConfig
from gensweep.worker.execution.snapshots import WeightsLost
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.run import execute
from gensweep.worker.store import Store
from gensweep.worker.store.store import parse_object, parse_rows
from gensweep.worker.store.survey import survey
from gensweep.worker.store.tensors import dump_tensors, parse_tensors
from gensweep.worker.training.trainer import Trainer
from tests.orchestrator.lab import results

CONFIG = RunConfig(dataset="digits", model="mlp", width=1, depth=1, momentum=0.9, batch_size=250, max_epochs=3)
OLD_STORE = Path(__file__).parents[1] / "orchestrator/stores/format-1"


def measuring(*names):
    return Run(CONFIG, "all", requests(MeasureConfig(measures=names)))


def options(store, **changes):
    return Options(str(store), "launch", patience=0, **changes)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    execute(measuring("sotl", "margin"), options(tmp_path / "store"))
    return tmp_path / "store"


def flipped(content, place, bit=0):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]


def zeroed(content, place):
    return (content[:place] + bytes(512) + content[place + 512 :])[: len(content)]


def damaged_copies(content, bits):
    chance = random.Random(0)
    for place in range(len(content)):
        yield from (flipped(content, place, bit) for bit in chance.sample(range(8), bits))
    for place in range(0, len(content), 23):
        yield from (zeroed(content, place), content[:place])


def readings(parse, copies):
    for content in copies:
        try:
            yield repr(parse(content))
        except Exception:
            yield "refused"


@pytest.mark.parametrize("pattern", ["runs/*", "measures/*", "curves/*", "attempts/*/*result.json", "attempts/*/*us.*"])
def test_no_damage_changes_what_a_table_or_a_record_says(store, pattern):
    (path,) = store.glob(pattern)
    parse, content = parse_rows if path.suffix == ".parquet" else parse_object, path.read_bytes()
    assert set(readings(parse, damaged_copies(content, bits=1))) - {repr(parse(content))} == {"refused"}


@pytest.mark.slow
def test_no_damage_changes_weights():
    def parse(content):
        return {name: tensor.tolist() for name, tensor in parse_tensors(content).items()}

    content = dump_tensors({"weight": torch.arange(150.0), "bias": torch.ones(3)})
    assert set(readings(parse, damaged_copies(content, bits=8))) == {repr(parse(content)), "refused"}


def test_the_weights_of_an_old_store_are_checked_too():
    content = next(OLD_STORE.glob("weights/*/*/final.pt")).read_bytes()
    damaged = zeroed(content, len(content) // 3)
    whole, unchecked = parse_tensors(content), torch.load(BytesIO(damaged), weights_only=True)
    assert any(not torch.equal(whole[name], unchecked[name]) for name in whole)
    assert list(readings(parse_tensors, [damaged])) == ["refused"]


def test_users_code_cannot_turn_the_checksums_off():
    torch.serialization.set_crc32_options(False)
    assert parse_tensors(dump_tensors(torch.ones(3))).tolist() == [1, 1, 1]


def test_a_table_that_the_user_has_saved_anew_is_not_taken_for_damaged(store, tmp_path):
    (path,) = store.glob("runs/*")
    pq.write_table(pq.read_table(path), tmp_path / "copy.parquet")
    assert parse_rows((tmp_path / "copy.parquet").read_bytes()) == parse_rows(path.read_bytes())


def test_a_damaged_checkpoint_is_set_aside(store, tmp_path, monkeypatch):
    train_epoch, other = Trainer.train_epoch, tmp_path / "other"

    def until_the_second(trainer):
        if len(trainer.losses) == 2:
            raise KeyboardInterrupt
        train_epoch(trainer)

    other.mkdir()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train_epoch", until_the_second)
        execute(measuring("sotl", "margin"), options(other))
    (path,) = other.glob("attempts/*/*.checkpoint.pt")
    last = next(iter(torch.load(path, weights_only=True)["weights"]["final"].values()))
    path.write_bytes(zeroed(path.read_bytes(), path.read_bytes().index(bytes(last.untyped_storage()))))
    execute(measuring("sotl", "margin"), options(other))
    assert results(other) == results(store)
    assert list(Store(str(other)).damaged().values()) == [str(path.relative_to(other))]


@pytest.mark.parametrize("moment", ["initial", "epoch1", "final"])
@pytest.mark.parametrize("loss", [Path.unlink, lambda path: path.write_bytes(zeroed(path.read_bytes(), 1200))])
def test_lost_weights_are_trained_again_and_the_result_stands(store, moment, loss):
    before, row = results(store), pd.read_parquet(store / "runs")
    loss(next(store.glob(f"weights/*/*/{moment}.pt")))
    execute(measuring("sotl"), options(store))  # `margin`, which it no longer asks for, is kept too
    assert results(store) == before
    assert pd.read_parquet(store / "runs").equals(row)


def test_measuring_never_trains_and_says_what_would(store):
    (path,) = store.glob("weights/*/*/final.pt")
    path.write_bytes(zeroed(path.read_bytes(), 1200))
    with pytest.raises(WeightsLost, match=r"final\.pt is missing or damaged; launch its sweep again"):
        execute(measuring("distance_from_init"), options(store, may_train=False))
    assert set(pd.read_parquet(store / "measures").measure) == {"sotl", "margin"}
    assert survey(Store(str(store)), [CONFIG.run_id])[CONFIG.run_id].lacks_weights


def test_old_values_never_stand_beside_weights_that_came_out_otherwise(store, monkeypatch):
    earlier, start = pd.read_parquet(store / "measures"), Trainer.__init__
    final = next(store.glob("weights/*/*/final.pt")).read_bytes()
    next(store.glob("weights/*/*/epoch1.pt")).unlink()
    monkeypatch.setattr(Trainer, "__init__", lambda self, config, *rest: start(self, replace(config, seed=1), *rest))
    execute(measuring("sotl"), options(store))
    (row,), (sotl,) = (pd.read_parquet(store / name).itertuples() for name in ("runs", "measures"))
    assert "training again gave other numbers" in row.note and (store / row.weights / "final.pt").exists()
    assert sotl.value not in earlier.value.tolist()
    assert pd.read_parquet(next(store.glob("replaced/measures/*"))).equals(earlier)
    assert next(store.glob("replaced/weights/*/*/final.pt.*")).read_bytes() == final


def test_another_runs_file_is_damaged(store):
    before = results(store)
    shutil.copy(next(OLD_STORE.glob("runs/*")), next(store.glob("runs/*")))
    assert survey(Store(str(store)), [CONFIG.run_id])[CONFIG.run_id].damaged
    execute(measuring("sotl"), options(store))
    assert results(store) == before

"""Data sets of any tensors: what reaches the network, what is refused, and what a run stores."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gensweep.errors import InputError
from gensweep.worker.config import Options, Run
from gensweep.worker.data.cache import describe, load_tensors
from gensweep.worker.data.loading import load_data
from gensweep.worker.measures import MeasureConfig, requests
from gensweep.worker.networks import build_network
from gensweep.worker.run import execute
from gensweep.worker.training.check import check_runs
from tests.worker.own_data import (
    TOKENS,
    Bag,
    bigram,
    features,
    images_with_numbers,
    keywords,
    labelled_features,
    next_tokens,
    run_on,
)
from tests.worker.samples import CPU, same

NO_STORE = Options("", "launch")
INPUTS, LABELS = np.arange(12.0).reshape(6, 2), np.arange(6) % 2


def fingerprint(*returned):
    return load_tensors(run_on(lambda: returned).dataset_spec)[1]


def stored(config, folder):
    """The run's row, and a new build with its final weights."""
    check_runs([config])
    folder.mkdir(exist_ok=True)
    execute(Run(config, "all", requests(MeasureConfig(measures=("sotl", "margin")))), Options(str(folder), "launch"))
    row, network = pd.read_parquet(folder / "runs").iloc[0], build_network(config, CPU)
    network.load_state_dict(torch.load(folder / row.weights / "final.pt"))
    return row, network.requires_grad_(False)


@pytest.fixture(params=["cpu", "pretend", pytest.param("real", marks=pytest.mark.gpu)])
def step_mode(request, no_kept_data, monkeypatch):
    """The test runs on each device, and gets the kind of step that is expected there."""
    if request.param == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif request.param == "pretend":
        request.getfixturevalue("pretend_gpu")
    return "eager" if request.param == "cpu" else "cuda_graph"


def assert_gap_of_losses(row, train_loss, test_loss):
    assert [row.train_loss, row.test_loss] == pytest.approx([float(train_loss), float(test_loss)], rel=1e-4)
    assert row.gap == row.test_loss - row.train_loss != 0
    assert pd.isna([row.train_accuracy, row.test_accuracy]).all()


@pytest.mark.parametrize("model", ["shallow", "mlp"])
def test_regression_on_features_takes_the_steps_of_a_plain_loop(model, step_mode, tmp_path):
    config = replace(run_on(features, loss="mse", batch_size=40, lr=0.01), model=model)
    row, _ = stored(config, tmp_path)
    inputs, targets, test_inputs, test_targets = (torch.tensor(array).float() for array in features())
    network = build_network(config, CPU)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        F.mse_loss(network(inputs)[:, 0], targets).backward()
        optimizer.step()
    with torch.no_grad():
        losses = F.mse_loss(network(inputs)[:, 0], targets), F.mse_loss(network(test_inputs)[:, 0], test_targets)
    assert_gap_of_losses(row, *losses)
    assert row.step_mode == step_mode


def test_a_dict_reaches_the_network_as_keywords(step_mode, tmp_path):
    shapes = []
    row, network = stored(run_on(keywords, lambda shape, classes: shapes.append(shape) or Bag(classes)), tmp_path)
    for (inputs, labels), split in zip(keywords(), ("train", "test"), strict=True):
        logits = network(inputs["ids"], inputs["weight"].float()).logits
        assert row[f"{split}_accuracy"] == (logits.argmax(1) == labels).double().mean()
        assert row[f"{split}_loss"] == pytest.approx(F.cross_entropy(logits, labels).item(), rel=1e-4)
    assert (shapes[0], logits.shape[1], row.step_mode) == ({"ids": (4,), "weight": (4,)}, 3, step_mode)


def test_a_target_at_each_token_gives_a_gap_of_losses(step_mode, tmp_path):
    row, network = stored(run_on(next_tokens, bigram), tmp_path)
    train, test = next_tokens()

    def mean_loss(examples):
        return np.mean([F.cross_entropy(network(tokens), targets).item() for tokens, targets in examples])

    assert_gap_of_losses(row, mean_loss(train), mean_loss(test.dataset))
    assert row.step_mode == step_mode


def test_images_may_have_regression_targets(step_mode, tmp_path):
    config = run_on(images_with_numbers, loss="mse", augment=True, crop_padding=1, width=2, depth=1, lr=0.001)
    row, network = stored(replace(config, model="vgg"), tmp_path)
    images, targets, test_images, test_targets = map(torch.tensor, images_with_numbers())
    deviation, mean = torch.std_mean(images.float(), (0, 1, 2), correction=0)

    def loss(pixels, wanted):
        return F.mse_loss(network.eval()(((pixels - mean) / deviation).permute(0, 3, 1, 2)), wanted.float())

    assert_gap_of_losses(row, loss(images, targets), loss(test_images, test_targets))


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_labels_are_classes_under_either_loss(loss, tmp_path):
    stored(run_on(labelled_features), tmp_path / "before")  # whose data stays on the device, and whose loss must not
    row, network = stored(run_on(labelled_features, loss=loss, lr=0.01), tmp_path / "store")
    inputs, labels = map(torch.tensor, labelled_features()[2:])
    outputs, one_hot = network(inputs.float()), F.one_hot(labels.long()).float()
    wanted = {"cross_entropy": F.cross_entropy, "mse": F.mse_loss}[loss](outputs, one_hot)
    assert row.test_loss == pytest.approx(wanted.item(), rel=1e-4)
    assert row.test_accuracy == (outputs.argmax(1) == labels).double().mean()


def test_a_test_loss_that_is_not_finite_gives_no_gap(tmp_path):
    inputs, targets, test_inputs, test_targets = features()
    row, _ = stored(run_on(lambda: (inputs, targets, test_inputs * 1e30, test_targets), loss="mse", lr=0.001), tmp_path)
    assert (row.state, row.test_loss) == ("max_epochs", np.inf) and pd.isna(row.gap) and "no gap" in row.note


@pytest.mark.filterwarnings("ignore:Run .* takes eager steps")
@pytest.mark.parametrize("dataset", [features, images_with_numbers])
def test_a_set_too_large_for_the_gpu_is_streamed_to_the_same_end(dataset, pretend_gpu, tmp_path, monkeypatch):
    config = run_on(dataset, loss="mse", lr=0.001, train_size=18, augment=dataset is images_with_numbers)
    resident, _ = stored(config, tmp_path / "resident")
    load_data(run_on(labelled_features), NO_STORE, CPU)  # which takes the place of the data on the device
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device=None: (100, 100))
    streamed, _ = stored(config, tmp_path / "streamed")
    assert (streamed.train_loss, streamed.test_loss) == (resident.train_loss, resident.test_loss)
    assert "streamed" in streamed.note and pd.isna(resident.note)


def test_as_it_is_not_even_images_are_changed():
    config, (images, targets, *_) = run_on(images_with_numbers, loss="mse"), images_with_numbers()
    standardised, plain = (load_data(config, NO_STORE, CPU, as_is) for as_is in (False, True))
    same(plain.train.plain_batch(torch.arange(20)), (torch.tensor(images), torch.tensor(targets)))
    assert (standardised.info.input_shape, plain.info.input_shape) == ((3, 6, 4), (6, 4, 3))


def test_the_data_seed_alone_draws_the_subset_and_its_labels():
    def drawn(**seeds):
        train = load_data(run_on(labelled_features, train_size=20, random_labels=0.5, **seeds), NO_STORE, CPU).train
        return train.inputs, train.targets

    same(drawn(seed=1, data_seed=2), drawn(seed=2))
    assert not torch.equal(drawn(seed=1)[0], drawn(seed=2)[0])


def test_labelled_images_keep_the_first_releases_fingerprint():
    images, digest = np.arange(120, dtype=np.uint8).reshape(6, 5, 4), hashlib.sha256()
    for array in (images[..., None], LABELS.astype(np.int64)) * 2:
        digest.update(repr(array.shape).encode() + array.tobytes())
    found = fingerprint(list(torch.tensor(images)), LABELS.astype(">i2"), images[..., None], LABELS.tolist())
    assert found == digest.hexdigest()[:16]


def test_other_fingerprints_cover_types_and_keys_but_not_the_order_of_keys():
    zeros, ones = np.zeros((6, 2), np.float32), np.ones((6, 2), np.float32)
    inputs = [zeros, zeros.view(np.int32), {"a": zeros}, {"b": zeros}, {"a": zeros, "b": ones}, {"b": ones, "a": zeros}]
    *different, reordered = (fingerprint(each, LABELS, each, LABELS) for each in inputs)
    assert len(set(different)) == 5 and reordered == different[-1]


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ((INPUTS, LABELS), "returns 2 things"),
        (None, "returns NoneType"),
        ((INPUTS, LABELS, np.where(INPUTS == 7, np.nan, INPUTS), LABELS), "NaN .* test inputs, first in row 3"),
        ((INPUTS, np.where(LABELS, np.inf, 0), INPUTS, LABELS / 2), "infinity in its training targets, first in row 1"),
        ((INPUTS, LABELS, INPUTS, LABELS - 1), "test labels from -1 to 0"),
        ((INPUTS, 0 * LABELS, INPUTS, LABELS), "training labels from 0 to 0"),
        ((INPUTS, -INPUTS.astype(int), INPUTS, INPUTS.astype(int)), "training labels from -11 to 0"),
        ((INPUTS, LABELS, INPUTS[:, :1], LABELS), r"float64 \(count, 2\) in its training set, but .*\(count, 1\)"),
        ((INPUTS, LABELS, INPUTS, LABELS / 2), r"targets that are int64 \(count\) in its training set, but float64"),
        (({"a": INPUTS}, LABELS, {"b": INPUTS}, LABELS), "inputs 'a' that are .* but missing in its test set"),
        ((INPUTS, LABELS, INPUTS[:0], LABELS[:0]), "test set has no examples"),
        (
            (INPUTS, np.full((6, 2), [0, 1]), INPUTS[:2], np.array([[0, 1], [-100, -100]])),
            "all -100 .1, first in row 1",
        ),
        ((INPUTS, list("ababab"), INPUTS, LABELS), "Cannot make a tensor of the targets"),
    ],
)
def test_bad_data_is_refused_with_the_cause(returned, cause):
    with pytest.raises(InputError, match=cause):
        describe(run_on(lambda: returned).dataset_spec)


def whole_numbers():
    return INPUTS.astype(int), LABELS, INPUTS.astype(int), LABELS


def a_large_token_in_the_test_set():
    tokens = torch.zeros(500, 4, dtype=torch.int64)
    return tokens, tokens, tokens.index_fill(0, torch.tensor(321), TOKENS), tokens


UNSUITABLE = {
    "set `loss: mse`": run_on(features),
    "`augment` crops and flips": run_on(labelled_features, augment=True),
    "`views` crops and flips": run_on(keywords, Bag, views=2),
    "`input_scale` scales uint8 images": run_on(labelled_features, input_scale=2),
    "`random_labels` needs": run_on(features, loss="mse", random_labels=0.1),
    "`confusion_size` needs": run_on(next_tokens, bigram, confusion_size=2),
    "`stop_on: error` needs": run_on(images_with_numbers, loss="mse", stop_on="error"),
    r"vgg needs uint8 images.* float32 \(count, 5\)": replace(run_on(labelled_features), model="vgg"),
    "shallow needs float32.* a dict": run_on(keywords),
    "shallow needs float32.* int64": run_on(whole_numbers),
    "mse cannot take a class at each": run_on(next_tokens, bigram, loss="mse"),
    r"make it give \(2, 2\).* give the targets as floats": run_on(labelled_features, lambda: nn.Linear(5, 1)),
    r"mse cannot compare outputs of shape \(16, 3\)": run_on(features, lambda: nn.Linear(5, 3), loss="mse"),
    "The network .* IndexError": run_on(a_large_token_in_the_test_set, lambda: bigram(2)),
    "The loss cross_entropy .* out of bounds": run_on(next_tokens, lambda: bigram(TOKENS - 1)),
}


@pytest.mark.parametrize("cause", UNSUITABLE)
def test_what_cannot_apply_is_refused_before_training(cause):
    with pytest.raises(InputError, match=cause):
        check_runs([UNSUITABLE[cause]], device="cpu")


def test_a_network_may_have_more_outputs_than_the_classes_that_occur():
    check_runs([run_on(labelled_features, lambda: nn.Linear(5, 9))])


def test_probabilities_are_targets_for_cross_entropy(tmp_path):
    soft = torch.tensor(INPUTS).mul(torch.tensor([0.1, 0.3])).softmax(1)
    row, network = stored(run_on(lambda: (INPUTS[:4], soft[:4], INPUTS[4:], soft[4:])), tmp_path)
    losses = F.cross_entropy(network(torch.tensor(INPUTS).float()), soft.float(), reduction="none")
    assert_gap_of_losses(row, losses[:4].mean(), losses[4:].mean())

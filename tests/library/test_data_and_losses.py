import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, TensorDataset

import gensweep
from gensweep.worker.measures import MEASURES
from tests.library.plain import by_a_loop, each_example, mean_cosine
from tests.library.samples import COUNT, Reader, assert_as_a_loop, features, mlp, seeded, texts, values  # noqa: F401
from tests.worker.samples import FEW, WITHOUT_RETRAINING

NEED_CLASSES = {
    *("margin", "pac_bayes_sharpness", "pac_bayes_bound", "log_lipschitz"),
    *(f"log_{norm}_capacity" for norm in ("l2", "l1_path", "l2_path", "spectral")),
    *(name for name in MEASURES if name.endswith(("_margin", "_main")) or name.startswith("pacbayes_")),
    *("mixup_accuracy", "dbi_mixup", "prunability"),
}
FORMS = {
    "tensors": lambda x, y: (x, y),
    "a list": lambda x, y: [x, y.tolist()],
    "float64 arrays": lambda x, y: (x.double().numpy(), y.int().numpy()),
    "reversed arrays": lambda x, y: (x.numpy()[::-1], y.numpy()[::-1]),
    "a column of classes": lambda x, y: (x, y[:, None]),
    "a Dataset": TensorDataset,
    "a list of examples": lambda x, y: list(zip(x, y.tolist(), strict=True)),
    "a DataLoader": lambda x, y: DataLoader(TensorDataset(x, y), 5, shuffle=True),
    "a DataLoader that drops its last batch": lambda x, y: DataLoader(TensorDataset(x, y), 5, True, drop_last=True),
    "a generator of batches": lambda x, y: zip(x.split(5), y.split(5), strict=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_data_in_any_form_gives_what_a_plain_loop_does(form):
    data = features()
    assert_as_a_loop(mlp(), FORMS[form](*data), data)


@pytest.mark.parametrize("as_one_dict", [False, True])
def test_inputs_may_be_keywords(as_one_dict):
    inputs, labels = texts()
    rows = [{key: value[i] for key, value in inputs.items()} | {"labels": labels[i]} for i in range(COUNT)]
    assert_as_a_loop(Reader(), DataLoader(rows, 5) if as_one_dict else (inputs, labels), (inputs, labels))


def test_uint8_images_are_not_rescaled():
    data, seen = (torch.randint(256, (COUNT, 2, 2), dtype=torch.uint8), torch.arange(COUNT) % 3), []
    model = nn.Sequential(nn.Flatten(), mlp())
    model.register_forward_pre_hook(lambda _, inputs: inputs[0] / 255)
    assert_as_a_loop(model, data, data)
    values(model, data, lambda run: seen.extend(run.batches(size=COUNT)) or 0)
    assert torch.equal(seen[0][0], data[0]) and seen[0][0].dtype == torch.uint8


def huber(outputs, targets):
    return F.huber_loss(outputs[:, 0], targets, reduction="none")


TASKS = {  # the outputs, the targets, gensweep's loss, and torch's for the plain loop
    "regression": (2, lambda: torch.randn(COUNT, 2), "mse", lambda o, t: F.mse_loss(o, t.double())),
    "a vector of targets": (1, lambda: torch.randn(COUNT), "mse", lambda o, t: F.mse_loss(o[:, 0], t.double())),
    "squared error on classes": (3, lambda: features()[1], "mse", lambda o, t: F.mse_loss(o, F.one_hot(t, 3).double())),
    "soft labels": (3, lambda: torch.randn(COUNT, 3).softmax(1), "cross_entropy", F.cross_entropy),
    "own loss": (1, lambda: 3 * torch.randn(COUNT).double(), huber, lambda o, t: huber(o, t).mean()),
    "own loss on classes": (3, lambda: features()[1], nn.MultiMarginLoss(reduction="none"), F.multi_margin_loss),
}


@pytest.mark.filterwarnings("ignore:Its gradients are taken an example at a time", "ignore:There is a performance drop")
@pytest.mark.parametrize("task", TASKS)
def test_any_loss_gives_what_a_plain_loop_does(task):
    outputs, make_targets, loss, plain_loss = TASKS[task]
    model, data = mlp(outputs), (features()[0], make_targets())
    assert_as_a_loop(model, data, data, plain_loss, loss=loss)
    found = values(
        model, data, ["cosine_stiffness_train_train", "value_sensitivity"], loss=loss, sensitivity_sigma=1e-9
    )
    mean_loss = plain_loss(model.eval()(data[0]).double(), data[1]).item()
    assert list(found.values()) == pytest.approx([mean_cosine(model, *data, plain_loss), mean_loss], abs=1e-5)


def test_a_class_for_each_token_counts_the_positions_that_are_not_ignored():
    model, data = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 7)), torch.randint(7, (2, COUNT, 5)).unbind()
    data[1][::2, 3:] = -100
    assert_as_a_loop(model, data, data, lambda outputs, targets: F.cross_entropy(outputs[0], targets[0]))


def test_tokens_that_are_their_own_targets_are_refused():
    tokens = torch.randint(7, (COUNT, 5))
    with pytest.raises(gensweep.InputError, match="nothing is shifted"):
        gensweep.measure(nn.Embedding(7, 7), (tokens, tokens.where(tokens > 0, -100)), "margin")


def test_one_logit_is_refused_under_cross_entropy():
    with pytest.raises(gensweep.InputError, match="other floats"):
        gensweep.measure(mlp(1), (features()[0], torch.ones(COUNT, 1)), "final_grad_variance")


WELL_FITTED = {
    "own cross-entropy": (lambda y: y, nn.CrossEntropyLoss(reduction="none")),
    "one-hot": (lambda y: F.one_hot(y, 2).float(), "cross_entropy"),
    "binary": (Tensor.float, lambda o, t: F.binary_cross_entropy_with_logits(o[:, 1] - o[:, 0], t, reduction="none")),
}


@pytest.mark.parametrize("kind", WELL_FITTED)
def test_stiffness_of_well_fitted_examples_is_right_or_null(kind):
    """For two classes, a linear model's gᵢ is a positive multiple of ±xᵢ ⊗ (1, −1)."""
    (as_targets, loss), labels = WELL_FITTED[kind], torch.arange(COUNT) % 2
    signs, model = 2.0 * labels[:, None] - 1, nn.Linear(4, 2, bias=False)
    inputs = torch.cat([signs, torch.randn(COUNT, 3)], 1)
    units, others = F.normalize(signs * inputs), ~torch.eye(COUNT, dtype=torch.bool)

    def table(margin):
        model.weight.data = torch.tensor([[0.0, 0, 0, 0], [margin, 0, 0, 0]])
        return gensweep.measure(model, (inputs, as_targets(labels)), "*stiffness_train_train", loss=loss)

    products = (units @ units.T)[others]
    assert table(25).value.tolist() == pytest.approx([products.sign().mean().item(), products.mean().item()], abs=1e-4)
    assert table(60).reason.str.contains("lost in rounding").all()


def test_gradient_confusion_under_a_loss_with_float32_constants():
    model, data, weights = mlp(), features(), torch.tensor([1.0, 2, 3])
    rows = torch.stack([gradient for _, gradient in each_example(model, *data)]) * weights[data[1], None]
    found = values(model, data, "gradient_confusion", loss=nn.CrossEntropyLoss(weights, reduction="none"))
    assert found["gradient_confusion"] == pytest.approx(-(rows @ rows.T).min().item(), rel=1e-4)


def test_stiffness_is_null_where_a_test_example_is_not_finite():
    test = features()
    test[0][0] = torch.nan
    table = gensweep.measure(mlp(), features(), "sign_stiffness*", test)
    assert table.value.isna().tolist() == [False, True, True]


def test_sharpness_of_a_linear_regression_has_its_closed_form():
    """At its minimum, the loss rises by ν'Hν/2 with H = 2X'X/N."""
    model, inputs = nn.Linear(4, 1, bias=False), torch.randn(200, 4) * torch.tensor([3, 1, 1, 1])
    targets, hessian = model(inputs).detach(), 2 * inputs.T @ inputs / 200
    table = gensweep.measure(model, (inputs, targets), "e*_sharpness", loss="mse", ascent_steps=50, noise_draws=400)
    worst, expected = table.loc["epsilon_sharpness"], table.loc["expected_sharpness"]
    assert worst.value == pytest.approx(0.05**2 * torch.linalg.eigvalsh(hessian)[-1].item() / 2, rel=0.01)
    assert abs(expected.value - 0.01**2 * hessian.trace().item() / 2) < 3 * expected.standard_error < expected.value / 3


def test_without_classes_only_the_measures_that_need_them_are_null():
    model, train, test = mlp(1, bias=False), *((torch.randn(COUNT, 4), torch.randn(COUNT)) for _ in range(2))
    known = {"initial": mlp(1, bias=False), "losses": [2, 1], "batch_size": 4}
    reasons = gensweep.measure(model, train, "all", test, "mse", **known, **FEW).reason
    assert list(reasons.index) == list(WITHOUT_RETRAINING)
    too_small = {"alpha", "alpha_weighted", "nwot"}
    others = {"sharpness_bound", "negative_entropy", "initial_grad_variance"}
    assert set(reasons.dropna().index) == NEED_CLASSES | too_small | others
    assert all("needs classes" in reasons[name] for name in NEED_CLASSES)


def test_every_measure_takes_keywords_or_says_why_not():
    reasons = gensweep.measure(
        Reader(), texts(), "all", texts(), initial=Reader(), losses=[1], batch_size=4, **FEW
    ).reason
    assert reasons.isna().sum() >= 20 and not reasons.dropna().str.contains("raised").any()


def test_a_loader_that_augments_is_read_once_and_repeatably():
    class Noisy(Dataset):
        reads = 0

        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            Noisy.reads += 1
            return torch.randn(4) + np.random.normal(), index % 3

    def examples(run):
        seen.append(next(run.batches()))
        return 0

    model, loader, seen = mlp(), DataLoader(Noisy(), 5, shuffle=True), []
    found = values(model, loader, ["margin", examples, "final_grad_variance", "fisher_rao_norm"])
    assert Noisy.reads == COUNT
    assert found == pytest.approx(by_a_loop(model, *seen[0]) | {"examples": 0}, rel=1e-4)
    assert (
        values(model, loader, "margin")["margin"]
        == found["margin"]
        != values(model, loader, "margin", seed=1)["margin"]
    )


def test_a_memory_mapped_array_is_not_copied(tmp_path):
    inputs, labels = features()
    np.save(tmp_path / "inputs.npy", inputs.double().numpy())
    mapped = np.load(tmp_path / "inputs.npy", mmap_mode="r")
    assert values(mlp(), (mapped, labels), lambda run: run.train.inputs.data_ptr() == mapped.ctypes.data) == {
        "<lambda>": 1
    }


def ragged():
    return [(torch.randn(2, length), torch.zeros(2).long()) for length in (4, 4, 5)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, y: {"train": x}, "`train` is a Tensor; give a pair"),
        (lambda x, y: {"train": (x, y[:5])}, "12 inputs for 5 targets"),
        (lambda x, y: {"train": (x[:0], y[:0])}, "no examples"),
        (lambda x, y: {"train": DataLoader(TensorDataset(x, y, y))}, "gives 3 things"),
        (lambda x, y: {"train": (x, ["cat"] * COUNT)}, "Cannot make a tensor of the targets"),
        (lambda x, y: {"train": iter(ragged())}, "differ in shape"),
        (lambda x, y: {"train": list(DataLoader(TensorDataset(x, y), 4))}, "may hold batches or examples"),
        (lambda x, y: {"test": (x, -100 * (y[:, None] == 2).expand(-1, 2))}, "all -100 .4, first in row 2"),
        (lambda x, y: {"train": (x, F.one_hot(y))}, "argmax"),
        (lambda x, y: {"train": (x, 1.0 - F.one_hot(y))}, "other floats"),
        (lambda x, y: {"train": {"inputs": x}}, "under `labels`"),
        (lambda x, y: {"train": (x[:, :3], y)}, "model fails on the first examples of `train`.*the layer '0'"),
        (lambda x, y: {"test": (x, y + 1)}, "`test` has classes from 1 to 3"),
        (lambda x, y: {"train": (x, y - 1), "loss": "mse"}, "classes from -1 to 1"),
        (lambda x, y: {"train": (x, y.float())}, 'whole numbers for classes, or choose the loss "mse"'),
        (lambda x, y: {"train": (x, y.float()), "loss": "mse"}, "as many targets as outputs"),
        (lambda x, y: {"loss": "hinge"}, "no loss 'hinge'"),
        (lambda x, y: {"loss": F.cross_entropy}, 'one loss an example, as reduction="none"'),
        (lambda x, y: {"loss": lambda outputs, t: (outputs[:, :1] - t).square().mean(1)}, "does not broadcast"),
        (lambda x, y: {"loss": lambda outputs, t: outputs.missing}, "loss fails.*test_data_and_losses.py, line"),
    ],
)
def test_data_or_a_loss_that_does_not_fit_is_refused(change, words):
    data = features()
    with pytest.raises(gensweep.InputError, match=words):
        gensweep.measure(mlp(), **{"train": data, "names": "margin"} | change(*data))

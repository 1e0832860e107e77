"""Subsets, random labels, the confusion set, stopping on errors, and dropout."""

import pytest
import torch

from gensweep.errors import InputError
from gensweep.worker.config import Run
from gensweep.worker.data.images import ImageExamples
from gensweep.worker.data.training_set import training_set
from gensweep.worker.evaluation import score
from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.results import training_result
from gensweep.worker.training.trainer import Trainer
from tests.worker.samples import CPU, digits, finished, same, small, trained

NUMBERED = ImageExamples(torch.arange(4000.0).view(-1, 1, 1, 1), torch.arange(4000) % 10, torch.zeros(1))


def chosen(**settings):
    """Each image's number, and its label."""
    examples = training_set(small(**settings), NUMBERED, 10)
    return examples.inputs.flatten().long(), examples.targets


def test_a_larger_set_holds_a_smaller_one_under_the_same_labels():
    few, many = (chosen(train_size=size, random_labels=1) for size in (100, 1000))
    same(few, tuple(part[:100] for part in many))
    assert len(many[0].unique()) == 1000
    assert not torch.equal(few[0], chosen(train_size=100, seed=1)[0])


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_share_of_the_labels_is_drawn_evenly_from_all_classes(share):
    numbers, labels = chosen(train_size=4000, random_labels=share)
    assert (labels != numbers % 10).float().mean() == pytest.approx(0.9 * share, abs=0.03 * bool(share))
    assert labels.bincount().min() > 330


def test_the_confusion_set_is_other_images_and_leaves_the_clean_ones_as_they_were():
    numbers, labels = chosen(train_size=1000, confusion_size=2000)
    same((numbers[:1000], labels[:1000]), chosen(train_size=1000))
    assert len(numbers.unique()) == 3000
    assert (labels != numbers % 10)[1000:].float().mean() == pytest.approx(0.9, abs=0.03)
    with pytest.raises(InputError, match="wants 4,001 training examples, and digits has 4,000"):
        chosen(train_size=4000, confusion_size=1)


def test_errors_are_judged_on_the_clean_images():
    config, (train, test) = small("mlp", init="he", train_size=150, confusion_size=50), digits(200)
    trainer = trained(config, 10, mixed := training_set(config, train, 10))
    (row,) = training_result(Run(config, "all", ()), trainer, finished(trainer, mixed, test), "")["runs"]
    errors = score(trainer.network, mixed).errors
    assert row["train_accuracy"] == pytest.approx(1 - errors[:150].mean()) and errors[150:].mean() > 0.5


def test_a_run_can_stop_at_its_first_epoch_without_an_error():
    trainer, errors = Trainer(small("mlp", init="he", stop_on="error", milestone=0), digits()[0]), []
    while trainer.state == "running":
        trainer.train_epoch()
        errors.append(score(trainer.network, digits()[0]).errors.sum().item())
    assert trainer.state == "converged" and errors[-1] == 0 < min(errors[:-1])


@pytest.mark.parametrize("model", NETWORKS)
def test_dropout_acts_in_training_only(model):
    images = torch.randn(4, 1, 8, 8)
    plain, dropping = (build_network(small(model=model, width=4, dropout=share), CPU) for share in (0, 0.5))
    same(plain.eval()(images), dropping.eval()(images))
    assert not torch.equal(plain.train()(images), dropping.train()(images))


def test_a_run_with_adam_dropout_and_a_schedule_resumes_bit_for_bit():
    config = small("mlp", optimizer="adam", dropout=0.3, schedule="cosine", max_epochs=4)
    resumed = Trainer(config, digits()[0])
    resumed.resume(trained(config, 2, digits()[0]).checkpoint())
    resumed.train_epoch()
    same(resumed.weights["final"], trained(config, 3, digits()[0]).weights["final"])

"""Standardising, cropping, flipping and averaging views."""

import numpy as np
import pytest
import torch
from scipy import stats

from gensweep.worker.config import Options, RunConfig
from gensweep.worker.data.images import to_device
from gensweep.worker.data.loading import load_data
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.seeds import generator
from tests.worker import obvious
from tests.worker.samples import CPU, random_images, same

SHAPE = (6, 9, 3)  # not square, so that swapped axes show


def test_both_sets_are_standardised_per_channel_by_the_training_set():
    images = random_images(20, SHAPE)
    for examples, pixels, labels in zip(to_device(images, CPU), images[::2], images[1::2], strict=True):
        inputs, batch_labels = examples.batch(torch.arange(20))
        torch.testing.assert_close(inputs, obvious.inputs(pixels, images.train_images))
        assert batch_labels.tolist() == labels.tolist()
    assert images.fingerprint() == random_images(20, SHAPE).fingerprint()  # the source is left as it was


def test_input_scale_multiplies_both_sets_and_their_padding_also_after_a_run_without_it():
    def loaded(scale):
        return load_data(RunConfig(dataset="digits", input_scale=scale), Options("store", "launch"), CPU)

    plain, scaled = loaded(1), loaded(1.24)
    assert scaled.train.inputs.std().item() == pytest.approx(1.24, rel=1e-4)
    torch.testing.assert_close(scaled.test.inputs, 1.24 * plain.test.inputs)
    torch.testing.assert_close(scaled.train.black, 1.24 * plain.train.black)
    assert scaled.fingerprint == plain.fingerprint


def test_a_constant_channel_becomes_zeros():
    images = random_images(5, SHAPE)
    images.train_images[..., 1] = 7
    assert (to_device(images, CPU)[0].inputs[..., 1] == 0).all()


@pytest.mark.parametrize(("views", "padding"), [(1, 4), (4, 2), (2, 0), (3, 10)])
def test_crops_and_flips_are_torchvisions(views, padding):
    images = random_images(30, SHAPE)
    config = RunConfig(augment=True, views=views, crop_padding=padding)
    examples = to_device(images, CPU)[0].transformed(config, generator(0))
    index = torch.randperm(30, generator=generator(1))[:25]
    inputs, labels = examples.batch(index)
    expected = obvious.inputs(images.train_images, images.train_images, examples.views, padding)
    assert inputs.shape == (25, views, 3, 6, 9)
    torch.testing.assert_close(inputs, expected[index])
    assert labels.tolist() == images.train_labels[index].tolist()


def test_every_crop_and_flip_is_equally_likely_for_each_view_on_its_own():
    examples = to_device(random_images(8100, (1, 1, 1)), CPU)[0]
    views = examples.transformed(RunConfig(views=2), generator(0)).views.numpy()
    outcomes, counts = np.unique(views.reshape(-1, 3), axis=0, return_counts=True)
    assert outcomes.tolist() == [[down, right, f] for down in range(-4, 5) for right in range(-4, 5) for f in (0, 1)]
    assert stats.chisquare(counts).pvalue > 1e-3
    with_neighbours = np.hstack([views[1:, 0], views[1:, 1], views[:-1, 0]])
    assert np.abs(np.corrcoef(with_neighbours.T) - np.eye(9)).max() < 4 / 8100**0.5


def test_flips_and_crops_can_be_left_out():
    examples = to_device(random_images(50, SHAPE), CPU)[0]
    assert examples.transformed(RunConfig(), generator(0)).views is None
    assert not examples.transformed(RunConfig(augment=True, flip=False), generator(0)).views[..., 2].any()


def test_logits_are_averaged_over_the_views_of_one_image():
    inputs = torch.tensor([[1.0, 2, 6], [10, 20, 60]]).view(2, 3, 1, 1, 1)
    same(averaged_outputs(lambda images: images.flatten(1) ** 2 * 3, inputs), torch.tensor([[41.0], [4100.0]]))


@pytest.mark.parametrize(("size", "lengths"), [(12, [3, 3, 3, 1]), (2, [1] * 10)])
def test_batches_count_views_and_cover_each_example_once(size, lengths):
    examples = to_device(random_images(10, SHAPE), CPU)[0].transformed(RunConfig(views=4), generator(0))
    batches = [inputs for inputs, _ in examples.batches(size)]
    assert [len(inputs) for inputs in batches] == lengths
    same(torch.cat(batches), examples.batch(torch.arange(10))[0])

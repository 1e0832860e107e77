"""The examples with pretrained models, which download them from Hugging Face."""

import runpy
from pathlib import Path

import pytest
import torch

from tests.library.plain import by_a_loop

EXAMPLES = Path(__file__).parents[2] / "examples/pretrained"
pytestmark = pytest.mark.slow


def run_example(name):
    lines = (EXAMPLES / name).read_text().splitlines()[1:]
    assert sum(bool(line) and "import " not in line for line in lines) <= 10
    try:
        return runpy.run_path(str(EXAMPLES / name))
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


def test_resnet18_agrees_with_a_plain_loop():
    made = run_example("resnet18.py")
    images, labels = torch.utils.data.default_collate(made["crops"])
    assert len(labels) == 24
    assert made["table"].value.to_dict() == pytest.approx(by_a_loop(made["model"], images, labels), rel=1e-3)


def test_distilbert_agrees_with_a_plain_loop():
    made = run_example("distilbert.py")
    labels = torch.tensor(list(made["reviews"].values()))
    assert len(labels) == 24
    assert made["table"].value.to_dict() == pytest.approx(
        by_a_loop(made["model"], dict(made["inputs"]), labels), rel=1e-3
    )

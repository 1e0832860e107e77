from dataclasses import fields, replace

import pytest

from gensweep.worker.config import RunConfig

OTHER = {
    "dataset": "digits",
    "model": "resnet",
    "init": "torch",
    "optimizer": "sgld",
    "temperature": 1.0,
    "augment": True,
    "flip": False,
    "momentum": 0.9,
    "train_size": 100,
    "schedule": "cosine",
    "stop_on": "error",
    "precision": "bf16",
    "loss": "mse",
    "objective": "own.py:mixup",
    "data_seed": 1,
    "order_seed": 1,
    "own": (("model.code", "0123"),),
}
NEEDS = {"temperature": {"optimizer": "sgld"}, "burn_in_steps": {"optimizer": "sgld"}}
NEEDS |= {"crop_padding": {"augment": True}, "flip": {"augment": True}, "image_size": {"dataset": "folder"}}
NEEDS |= {"sam_rho": {"optimizer": "sam"}, "data_seed": {"train_size": 100}}


def test_ids_are_pinned():
    """Stores are found by these. A new setting must leave them as they are."""
    assert RunConfig().run_id == "a59bf3e19f9ae9a2"
    assert RunConfig(model="mlp", width=16, depth=4, lr=0.006).run_id == "7d64a7dc382d7c37"
    assert RunConfig(optimizer="sgld", lr=0.003).run_id == "7d822720a1564b62"
    assert RunConfig(views=4, milestone=0.25, max_epochs=250, seed=1).run_id == "0dc6a049d2e7cca6"


@pytest.mark.parametrize("name", [field.name for field in fields(RunConfig)])
def test_every_setting_that_has_an_effect_changes_the_id(name):
    config = RunConfig(**NEEDS.get(name, {}))
    other = OTHER[name] if name in OTHER else getattr(config, name) + 1
    assert replace(config, **{name: other}).run_id != config.run_id


def test_another_way_to_say_the_same_gives_the_same_id():
    assert RunConfig(init="he", weight_decay=0, temperature=3.0, flip=False).run_id == RunConfig().run_id
    assert RunConfig(views=4, augment=True).run_id == RunConfig(views=4).run_id

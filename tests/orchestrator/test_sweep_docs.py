"""docs/sweeps.md says what the code does."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import yaml

from gensweep.orchestrator.sweep import load_sweep
from gensweep.orchestrator.sweep.settings import SETTINGS

PAGE = (Path(__file__).parents[2] / "docs/sweeps.md").read_text(encoding="utf-8")
SECTION = PAGE.split("\n## Settings\n")[1].split("\n## ")[0]
ROWS = re.findall(r"^\| `(\w+)` \| `(.+?)` \| (.+?) \| .+ \|$", SECTION, re.MULTILINE)
FIELDS = list(SETTINGS.values())
SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def test_the_table_lists_every_setting_once():
    assert sorted(name for name, _, _ in ROWS) == sorted(field.name for field in FIELDS)


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.name)
def test_the_table_gives_the_default_and_range(field):
    ((default, values),) = [(default, values) for name, default, values in ROWS if name == field.name]
    assert yaml.safe_load(default) == (list(field.default) if isinstance(field.default, tuple) else field.default)
    if get_origin(field.type) is Literal:
        assert values == ", ".join(f"`{choice}`" for choice in get_args(field.type))
    elif "built_in" in field.metadata:
        assert (
            values
            == ", ".join(f"`{choice or 'null'}`" for choice in field.metadata["built_in"])
            + ", or [your own](extending.md)"
        )
    elif field.metadata:
        assert values == ", ".join(f"{SIGNS[name]} {bound}" for name, bound in field.metadata.items())


def test_the_examples_have_the_runs_that_the_page_counts(tmp_path):
    path = tmp_path / "example.yaml"
    examples = re.findall(r"```yaml\n([^`]*)```\n\nThat is .*? = (\d+) runs", PAGE)
    assert len(examples) == 4
    for text, count in examples:
        path.write_text(text, encoding="utf-8")
        assert len(load_sweep(str(path)).runs) == int(count)

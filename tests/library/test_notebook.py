import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CELLS = [
    "import sys, analysis, worker, gensweep\nassert 'torch' not in sys.modules and analysis.MINE and worker.MINE",
    "import torch\ndata = torch.utils.data.TensorDataset(torch.randn(9, 4), torch.arange(9) % 3)\n"
    "gensweep.measure(torch.nn.Linear(4, 3), data, ['margin', 'parameters'])",
    "runs = gensweep.load('store')\nlen(gensweep.evaluate(runs).statistics) > 0",
    "next(gensweep.load_run('store', runs.run_id[0]).batches())[0].ndim",
]


def test_importing_gensweep_loads_no_heavy_library():
    code = "import sys, gensweep; assert not {'torch', 'pandas', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.slow
def test_it_all_works_in_a_notebook_beside_the_users_own_modules(tmp_path, monkeypatch):
    import nbformat  # here, as a machine that runs only the GPU tests lacks them
    from nbclient import NotebookClient

    (tmp_path / "installed").mkdir()
    (tmp_path / "installed/gensweep").symlink_to(ROOT / "gensweep")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))  # IPython looks there before the notebook's folder
    shutil.copytree(ROOT / "tests/orchestrator/stores/format-1", tmp_path / "store")
    for name in ("analysis", "worker"):
        (tmp_path / f"{name}.py").write_text("MINE = True\n")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    *bars, table = notebook.cells[1].outputs
    shown = "".join(output.get("text", "") for output in bars)
    assert "Reading train" in shown and "parameters" in shown and "Warning" not in shown
    assert "<table" in table.data["text/html"] and "margin" in table.data["text/html"]
    assert [cell.outputs[-1].data["text/plain"] for cell in notebook.cells[2:]] == ["True", "4"]

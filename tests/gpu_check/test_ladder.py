"""The proofs and the rungs, on the pretend GPU; and that each can fail."""

from dataclasses import replace

import pytest
import torch

from gensweep.worker.networks import build_network
from gensweep.worker.training import trainer
from gensweep.worker.training.steps import Steps
from scripts.benchmark.cases import configure
from scripts.gpu_check import ladder, proofs, timings
from scripts.gpu_check.loops import Loop
from scripts.gpu_check.rungs import LEARNING_RATES, NETWORKS, RUNGS, Rung
from scripts.gpu_check.setup import REHEARSAL
from scripts.gpu_check.stacked import stacked_steps
from tests.worker.samples import CPU, digits, small

BY_NAME = {rung.name: rung for rung in RUNGS}


@pytest.mark.parametrize("group", ["control", "resnet"])
def test_stacked_runs_have_the_losses_of_runs_by_themselves(group):
    config, examples = small(group, lr=0.01, depth=2), digits(200)[0]
    examples = replace(examples, inputs=examples.inputs.double())  # where no ReLU falls the other way
    stacked = stacked_steps(config, LEARNING_RATES, examples)
    stacked.network.double()
    stacked.optimizer.weights = [weight.detach() for weight in stacked.network.parameters()]
    alone = [Steps(replace(config, lr=lr), build_network(config, CPU).double(), examples) for lr in LEARNING_RATES]
    expected = [Loop(steps).fit_one_batch(REHEARSAL)[0] for steps in alone]
    torch.testing.assert_close(Loop(stacked).fit_one_batch(REHEARSAL), expected, rtol=1e-6, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["tf32", "bf16 stacked", "float32 streams", "float32 processes", "bf16 channels first"]
)
def test_a_rung_takes_the_graph_and_has_the_right_losses(setup, rows, name):
    rung = BY_NAME[name]
    row = rows.run(name, lambda: ladder.time_rung(setup, rung, setup.configure_timed("control", "small")), share=1)
    assert (row["error"], row["why_eager"]) == (None, None)
    assert len(row["loss_errors"]) == len(rung.learning_rates) and row["step_seconds"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS)
def test_each_run_that_is_given_its_neighbours_learning_rate_fails(setup, rows, monkeypatch, network):
    def swapped(config, rates, examples):
        return stacked_steps(config, [rates[place] for place in (1, 0, 2, 4, 3)], examples)

    monkeypatch.setattr(ladder, "stacked_steps", swapped)
    config = setup.configure_timed(*NETWORKS[network])
    row = rows.run("swapped", lambda: ladder.time_rung(setup, BY_NAME["bf16 stacked"], config), share=1)
    assert row["error"] == "its losses are not those of plain float32 steps"
    assert [error > ladder.TOLERANCE["bf16"] for error in row["loss_errors"]] == [True, True, False, True, True]


@pytest.mark.slow
def test_one_process_that_fails_does_not_leave_the_others_waiting(setup, rows, monkeypatch):
    def failing(config, device):
        return 1 / 0 if config.lr == 0.003 else build_network(config, device)

    monkeypatch.setattr(ladder, "build_network", failing)
    rung, config = Rung("processes", sharing="processes"), setup.configure_timed("control", "small")
    assert "ZeroDivisionError" in rows.run("processes", lambda: ladder.time_rung(setup, rung, config), share=1)["error"]


@pytest.mark.parametrize("kind", ["tutorial", "resident"])
def test_a_baseline_leaves_torchs_switches_as_it_finds_them(setup, rows, kind):
    def work():
        torch.backends.cudnn.allow_tf32 = True  # torch's default, which earlier tests have changed
        torch.backends.cudnn.conv.fp32_precision = "tf32"
        return setup.on_gpu(
            timings.time_baseline, kind, replace(configure("control", "small"), width=2, batch_size=4)
        )()

    row = rows.run(kind, work, share=1)
    assert row["tf32_convolutions"] and row["step_seconds"] > 0 and row["check_seconds"] > 0


def test_a_group_is_proved_through_a_resume_to_its_seven_measures(setup, rows):
    row = rows.run("proof", setup.on_gpu(proofs.prove_group, "mlp"), share=1)
    assert row["error"] is None and row["resumed_bit_for_bit"] and len(row["measures"]) == 7


@pytest.mark.parametrize(
    ("owner", "name", "fault", "problem"),
    [
        (trainer, "use_graph", lambda steps: "of a fault", "it takes no CUDA graph"),
        (trainer.Trainer, "resume", lambda self, checkpoint: None, "it resumed after epoch 0"),
    ],
)
def test_a_proof_fails_where_the_worker_does(setup, rows, monkeypatch, owner, name, fault, problem):
    monkeypatch.setattr(owner, name, fault)
    assert problem in rows.run("proof", setup.on_gpu(proofs.prove_group, "mlp"), share=1)["error"]

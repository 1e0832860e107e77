"""A trial of all that a run does with its network, loss, objective and optimiser, once, on stand-in examples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gensweep.errors import InputError
from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.data.loading import task_of
from gensweep.worker.data.stand_ins import stand_in_examples
from gensweep.worker.debugger import is_quit
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.inputs import Inputs, averaged_outputs, copy_of, count_of
from gensweep.worker.memory import fitting_batch, is_out_of_memory
from gensweep.worker.networks import build_network
from gensweep.worker.networks.user_network import misfit
from gensweep.worker.precision import autocast, training_arithmetic, use_repeatable_float32
from gensweep.worker.seeds import generator
from gensweep.worker.task_checks import check_task
from gensweep.worker.tracebacks import describe_error
from gensweep.worker.training.optimizers import OPTIMIZERS
from gensweep.worker.training.rebuilding import lost_in_rebuilding
from gensweep.worker.training.steps import Steps
from gensweep.worker.training.user_optimizer import UserOptimizer

CPU, GPU = torch.device("cpu"), torch.device("cuda")
OTHER_LAST_BATCH = "choose a `batch_size` or `train_size` that leaves another last batch"


@dataclass(frozen=True)
class Workload:
    """What some runs will ask of their code. A count that is not known is None."""

    config: RunConfig
    rates: tuple[float, ...] = ()  # their learning rates, the least first
    train_count: int | None = None
    test_count: int | None = None
    runs_on: torch.device = CPU  # which sets the size of a batch in evaluation


class Fault(NamedTuple):
    sentence: str
    error: BaseException | None = None
    is_of_one_size: bool = False  # the same code has worked on a batch of another size


class _Unfit(Exception):
    """The code raised nothing, but gave something that a run cannot use."""


class Trial:
    """It has a network of its own, and remembers each outcome. No batch has more than `most` examples."""

    def __init__(self, config: RunConfig, info: DatasetInfo, device: torch.device, most: int | None = None) -> None:
        self.config, self.info, self.device, self.most = config, info, device, most
        self.network = build_network(config, device, info)
        self._outcomes: dict[tuple, BaseException | None] = {}

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *_: object) -> None:
        use_repeatable_float32()

    def fault(self, workload: Workload) -> Fault | None:
        """Each stage adds one piece of code to those that have passed, so the first that fails names the culprit."""
        return (
            self._in_training(workload)
            or self._in_evaluation(workload)
            or self._of_loss(workload)
            or self._of_objective(workload)
            or self._of_optimizer(workload)
            or self._in_rebuilding()  # last, when the steps have changed the network
        )

    def _in_training(self, workload: Workload) -> Fault | None:
        full = _full_batch(workload)
        if error := self._outcome(self._forward_and_backward, self._capped(full)):
            remedy = "mend it, or raise `batch_size` or `train_size`" if full == 1 else "mend it"
            return self._network_fault(f"in training mode, on a batch of {full}", error, remedy)
        if (last := _last_batch(workload)) and (error := self._outcome(self._forward_and_backward, self._capped(last))):
            where = f"in training mode, {_on_last_batch(workload)}"
            return self._network_fault(where, error, OTHER_LAST_BATCH)._replace(is_of_one_size=True)
        return None

    def _in_evaluation(self, workload: Workload) -> Fault | None:
        if error := self._outcome(self._evaluate, 2):
            return self._network_fault("in evaluation mode", error, "mend it")
        at_once = fitting_batch(self.network.eval(), self._examples(2), evaluation_batch(workload.runs_on))
        full = max(1, at_once // self.config.views)
        for name, count in (("training", workload.train_count), ("test", workload.test_count)):
            for size in _evaluation_sizes(count, full, self.config.views) if count else ():
                if error := self._outcome(self._evaluate, self._capped(size)):
                    where = f"in evaluation mode, on a batch of {size} from the {count:,} {name} examples"
                    remedy = "make it take a batch of any size, or change the number of examples"
                    return self._network_fault(where, error, remedy)._replace(is_of_one_size=True)
        return None

    def _of_loss(self, workload: Workload) -> Fault | None:
        return self._on_both_batches(f"The loss {self.config.loss}", self._loss_and_gradient, workload)

    def _of_objective(self, workload: Workload) -> Fault | None:
        if not self.config.objective:
            return None
        return self._on_both_batches(f"The objective {self.config.objective}", self._plain_step, workload)

    def _on_both_batches(self, culprit: str, work: Callable[[int], None], workload: Workload) -> Fault | None:
        def fault(where: str, error: BaseException, remedy: str) -> Fault:
            where = f"with the network {self.config.model}, {where}"
            if isinstance(error, InputError):  # which has its own cause and remedy
                return Fault(f"{error} {culprit} was tried {where}.", error.__cause__)
            return _fault(f"{culprit} fails {where}", error, remedy)

        full = _full_batch(workload)
        if error := self._outcome(work, self._capped(full)):
            return fault(f"on a batch of {full}", error, "mend it")
        if (last := _last_batch(workload)) and (error := self._outcome(work, self._capped(last))):
            return fault(_on_last_batch(workload), error, OTHER_LAST_BATCH)._replace(is_of_one_size=True)
        return None

    def _of_optimizer(self, workload: Workload) -> Fault | None:
        if not workload.rates:
            return None
        size = self._capped(_full_batch(workload))
        errors = [self._outcome(self._two_steps, size, workload.rates[0])]  # a larger rate might diverge
        if self.config.optimizer not in OPTIMIZERS:
            errors += [self._outcome(self._build_optimizer, rate) for rate in workload.rates[1:]]
        if not (error := next(filter(None, errors), None)):
            return None
        if isinstance(error, InputError):
            return Fault(str(error), error.__cause__)
        cause = f"fails in a step on {self.config.model}: it raised {describe_error(error)}"
        return Fault(f"The optimiser {self.config.optimizer} {cause}; mend it, or choose another.", error)

    def _in_rebuilding(self) -> Fault | None:
        if not (error := self._outcome(self._rebuild)):
            return None
        if isinstance(error, _Unfit):
            return Fault(str(error))
        return self._network_fault("when it is built anew from its state_dict", error, "mend it")

    def _network_fault(self, where: str, error: BaseException, remedy: str) -> Fault:
        return _fault(f"The network {self.config.model} fails {where}", error, remedy)

    def _outcome(self, work: Callable[..., None], *arguments: float) -> BaseException | None:
        if (key := (work.__name__, *arguments)) not in self._outcomes:
            self._outcomes[key] = None
            try:
                work(*arguments)
            except (Exception, SystemExit) as error:
                if is_quit(error):
                    raise
                if not is_out_of_memory(error):  # the run may have more memory than this machine
                    self._outcomes[key] = error
        return self._outcomes[key]

    def _forward_and_backward(self, size: int) -> None:
        self.network.train()
        with torch.enable_grad(), training_arithmetic(self.config.precision):
            outputs = self._outputs(self._batch(size)[0])
            if not outputs.requires_grad:
                raise _Unfit("its logits have no gradient; remove the `detach` or `no_grad` that cuts them off")
            outputs.mean().backward()
        self.network.zero_grad()

    def _loss_and_gradient(self, size: int) -> None:
        self.network.train()
        inputs, targets = self._batch(size)
        with torch.enable_grad(), training_arithmetic(self.config.precision):
            task, outputs = task_of(self.config, self.info), self._outputs(copy_of(inputs))
            check_task(task, inputs, outputs.detach(), targets)
            losses = task.losses(outputs, targets)
            if not self.config.objective:  # beside one, the loss is only evaluated
                if not losses.requires_grad:
                    raise _Unfit("it has no gradient; compute it with torch, or give an `objective` to train on")
                losses.mean().backward()
        self.network.zero_grad()

    def _plain_step(self, size: int) -> None:
        """With an optimiser that is surely not at fault, and leaves the weights as they are."""
        config = replace(self.config, batch_size=size, optimizer="sgd", lr=0)
        Steps(config, self.network, self._examples(size)).run_epoch(1)

    @torch.no_grad()
    def _evaluate(self, size: int) -> None:
        self.network.eval()
        averaged_outputs(self._checked_network, self._batch(size)[0])
        for name, value in self.network.state_dict().items():
            if not isinstance(value, Tensor):
                raise _Unfit(f"its state_dict has a {type(value).__name__} as {name!r}; keep only tensors there")

    def _two_steps(self, size: int, rate: float) -> None:
        """The second is the first that reads the optimiser's state."""
        steps = Steps(replace(self.config, batch_size=size, lr=rate), self.network, self._examples(size))
        for epoch in (1, 2):
            steps.run_epoch(epoch)
        self.network.zero_grad()
        steps.optimizer.saved()

    def _rebuild(self) -> None:
        if sentence := lost_in_rebuilding(self.config, self.network, self._examples(2), self.info):
            raise _Unfit(sentence)

    def _build_optimizer(self, rate: float) -> None:
        UserOptimizer(self.network, replace(self.config, lr=rate), 1)

    def _outputs(self, inputs: Inputs) -> Tensor:
        """As a training step has them."""
        with autocast(self.config.precision, self.device):
            outputs = averaged_outputs(self._checked_network, inputs)
        return outputs.float() if self.config.precision == "bf16" else outputs

    def _checked_network(self, /, *arguments: Tensor, **named: Tensor) -> Any:
        returned = self.network(*arguments, **named)
        if problem := misfit(returned, count_of(named or arguments[0]), self.info):
            raise _Unfit(f"it {problem}")
        return returned

    def _capped(self, size: int) -> int:
        return min(size, self.most or size)

    def _batch(self, size: int) -> tuple[Inputs, Tensor]:
        return self._examples(size).batch(torch.arange(size, device=self.device))

    def _examples(self, count: int) -> Examples:
        examples = stand_in_examples(self.config, self.info, count, self.device)
        return examples.transformed(self.config, generator(0, "trial"))


def _fault(start: str, error: BaseException, remedy: str) -> Fault:
    if isinstance(error, _Unfit):
        return Fault(f"{start}: {error}.")
    return Fault(f"{start}: it raised {describe_error(error)}; {remedy}.", error)


def _full_batch(workload: Workload) -> int:
    return min(workload.config.batch_size, workload.train_count or workload.config.batch_size)


def _last_batch(workload: Workload) -> int:
    """The size of an epoch's last batch, or 0 if it is full or not known."""
    return (workload.train_count or 0) % _full_batch(workload)


def _on_last_batch(workload: Workload) -> str:
    last, full = _last_batch(workload), _full_batch(workload)
    return f"on the last batch of {last} that {workload.train_count:,} examples leave at batch_size {full}"


def _evaluation_sizes(count: int, full: int, views: int) -> list[int]:
    """As in `worker.evaluation`, where a last example that would be alone joins the batch before it."""
    if count <= full:
        return [count]
    last = count % full or full
    return [full, full + 1 if last * views == 1 < full else last]

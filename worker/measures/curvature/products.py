"""Products of the training loss's Hessian with vectors, by a second backward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from gensweep.errors import Undefined
from gensweep.worker.data.examples import Examples
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.inputs import averaged_outputs
from gensweep.worker.measures.curvature.convolutions import only_to_differentiate, quick_convolutions
from gensweep.worker.measures.curvature.graphs import custom_functions, is_linear_in_each_weight
from gensweep.worker.measures.curvature.losses import precise_losses, require_digits
from gensweep.worker.measures.curvature.sampling import Sample
from gensweep.worker.measures.curvature.vectors import flat, normal, shaped_like
from gensweep.worker.measures.inspection.copies import copy_for_example_gradients
from gensweep.worker.measures.trained_run import TrainedRun
from gensweep.worker.memory import fitting_batch, halved
from gensweep.worker.networks import trainable
from gensweep.worker.networks.user_network import is_refusal
from gensweep.worker.tracebacks import describe_error

COPIES = 4  # of a backward pass's activations
TRIED = 4  # examples
STEP = 1e-9  # of a finite difference in float64: too short to cross a ReLU's kink
TOLERANCE = 1e-3


class Hessian:
    """H = G + R, where the Gauss-Newton matrix G has the loss's curvature in the outputs, and R the outputs' in θ."""

    def __init__(self, network: nn.Module, examples: Examples) -> None:
        self.network, self.examples, self.weights = network, examples, trainable(network)
        self.size = sum(weight.numel() for weight in self.weights)
        for layer in network.modules():
            if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
                layer.sparse = False

    def times(self, vector: Tensor, sample: Sample, only_remainder: bool = False) -> Tensor:
        """Hv, or Rv, for the sample's estimate of the mean loss."""
        direction, total = shaped_like(self.weights, vector), [torch.zeros_like(weight) for weight in self.weights]
        with _second_derivatives(self.network):
            parts = self._batches(sample)
            with quick_convolutions(self.network):
                for part in parts:
                    torch._foreach_add_(total, self._of_batch(direction, part, only_remainder))
        product = flat(total)
        if not product.isfinite().all():
            raise Undefined("the loss's second derivative is not finite")
        return product

    def has_remainder_trace(self, sample: Sample) -> bool:
        """False only if R's diagonal is certainly zero on these examples."""
        with _second_derivatives(self.network):
            return not all(is_linear_in_each_weight(self.outputs_and_loss(part)[0]) for part in self._batches(sample))

    def outputs_and_loss(self, sample: Sample) -> tuple[Tensor, Tensor]:
        inputs, targets = self.examples.batch(sample.places)
        outputs = averaged_outputs(self.network, inputs)
        return outputs, precise_losses(self.examples.task, outputs, targets) @ sample.shares

    def _batches(self, sample: Sample) -> list[Sample]:
        most = evaluation_batch(self.examples.device)
        size = fitting_batch(self.network, self.examples, most, backward=True, copies=COPIES)
        return sample.parts(max(1, size // self.examples.view_count))

    def _of_batch(self, direction: list[Tensor], sample: Sample, only_remainder: bool) -> list[Tensor]:
        outputs, loss = self.outputs_and_loss(sample)
        if only_remainder:  # as if the loss were linear in the outputs
            loss = (outputs * torch.autograd.grad(loss, outputs)[0]).sum()
        with only_to_differentiate():
            gradient = _derivative([loss], [torch.ones_like(loss)], self.weights, create_graph=True)
        return _derivative(gradient, direction, self.weights)


def checked_hessian(run: TrainedRun) -> Hessian:
    """Raises Undefined if the network or the loss has no second derivative, or a wrong one."""
    hessian = Hessian(copy_for_example_gradients(run), run.train)
    few = Sample.evenly(run.sample(run.train, halved(TRIED), "second derivative"))
    try:
        direction = normal(run, hessian.size, "second derivative")
        hessian.times(direction, few)
        with _second_derivatives(hessian.network):
            custom = custom_functions(hessian.outputs_and_loss(few)[1])
    except Exception as error:
        if isinstance(error, Undefined) or not is_refusal(error):
            raise
        raise Undefined(f"torch cannot take the loss's second derivative ({describe_error(error)})") from error
    if custom and not _matches_differences(run, direction, few):
        raise Undefined(f"finite differences do not confirm the second derivative through {', '.join(custom)}")
    require_digits(run, hessian.network)
    return hessian


def _derivative(
    values: Sequence[Tensor], factors: Sequence[Tensor], weights: Sequence[Tensor], create_graph: bool = False
) -> list[Tensor]:
    """Of Σ value·factor. It is zero where the values are constant."""
    pairs = [(value, factor) for value, factor in zip(values, factors, strict=True) if value.requires_grad]
    if not pairs:
        return [torch.zeros_like(weight) for weight in weights]
    values, factors = zip(*pairs, strict=True)
    return list(torch.autograd.grad(values, weights, factors, create_graph=create_graph, materialize_grads=True))


@contextmanager
def _second_derivatives(network: nn.Module) -> Iterator[None]:
    """Fused attention and cuDNN's recurrent layers have none."""
    was_enabled = torch.backends.cudnn.enabled
    if any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
        torch.backends.cudnn.enabled = False
    try:
        with sdpa_kernel(SDPBackend.MATH), torch.enable_grad():
            yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


def _matches_differences(run: TrainedRun, direction: Tensor, sample: Sample) -> bool:
    """Whether Hv is the change of the gradient along v, in float64."""
    hessian = Hessian(copy_for_example_gradients(run).double(), replace(run.train, float_type=torch.float64))
    weights = hessian.weights

    def gradient_after(step: float) -> Tensor:
        with torch.no_grad():
            torch._foreach_add_(weights, shaped_like(weights, direction), alpha=step)
        with _second_derivatives(hessian.network):
            loss = hessian.outputs_and_loss(sample)[1]
            return flat(_derivative([loss], [torch.ones_like(loss)], weights))

    try:
        product = hessian.times(direction, sample)
        difference = (gradient_after(STEP) - gradient_after(-2 * STEP)) / (2 * STEP)
    except Exception as error:
        if not is_refusal(error):
            raise
        return False
    return bool((product - difference).norm() <= TOLERANCE * difference.norm())

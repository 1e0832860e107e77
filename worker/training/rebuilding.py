"""The gap and the measures come from a new build that has loaded the state_dict. Is that the network that trained?"""

import torch
from torch import Tensor, nn

from gensweep.worker.config import RunConfig
from gensweep.worker.data.examples import Examples
from gensweep.worker.data.info import DatasetInfo
from gensweep.worker.evaluation import evaluation_batch
from gensweep.worker.inputs import averaged_outputs, copy_of, outputs_of
from gensweep.worker.memory import fitting_batch, halving_batches
from gensweep.worker.networks import NETWORKS, build_network
from gensweep.worker.networks.unsaved import Unsaved, differing, is_writable, unsaved_state
from gensweep.worker.precision import use_repeatable_float32
from gensweep.worker.seeds import seeded

# Shares of a logit. Where no attribute is seen to differ, the cause may well be a layer's rounding to half precision.
TOLERANCE, TOLERANCE_WITHOUT_SUSPECT = 1e-4, 1e-2
NAMES_SHOWN = 4


@halving_batches
@torch.no_grad()
def lost_in_rebuilding(
    config: RunConfig, network: nn.Module, examples: Examples, info: DatasetInfo | None
) -> str | None:
    """A sentence for the user, if a new build gives other logits than `network` on the first batch of `examples`."""
    if config.model in NETWORKS:
        return None
    device = examples.device
    with seeded(0, device):
        size = fitting_batch(network.eval(), examples, evaluation_batch(device))
        rebuilt = build_network(config, device, info)
        rebuilt.load_state_dict(network.state_dict())
        rebuilt.eval()
    inputs, _ = next(examples.batches(size))

    def logits(of: nn.Module) -> Tensor:
        use_repeatable_float32()
        with seeded(0, device):
            return averaged_outputs(of, copy_of(inputs)).to(torch.float64, copy=True)

    live, anew = logits(network), logits(rebuilt)
    names = differing(unsaved_state(network), unsaved_state(rebuilt))  # only now, since a pass refreshes caches
    tolerance = TOLERANCE if names else TOLERANCE_WITHOUT_SUSPECT
    can_tell = live.isfinite().all() and _is_close(logits(network), live, tolerance / 10)
    if not can_tell or _is_close(anew, live, tolerance):
        return None
    shown = ", ".join(names[:NAMES_SHOWN])
    if len(names) > NAMES_SHOWN:
        shown += f" and {len(names) - NAMES_SHOWN} more"
    return (
        f"The network {config.model} gives other logits when it is built anew from its state_dict, so its gap and "
        f"measures would be another network's; keep what changes outside the state_dict "
        f"({shown or 'perhaps in a list, a dict or another object'}) in a persistent buffer, with `register_buffer`."
    )


@torch.no_grad()
def counted_in_evaluation(network: nn.Module, examples: Examples) -> list[str]:
    """The attributes and buffers that every pass changes further, even in evaluation mode."""

    def after_a_pass() -> Unsaved:
        with seeded(0, examples.device):
            outputs_of(network.eval(), copy_of(examples.first_inputs(2)))
        buffers = {name: each.to("cpu", copy=True) for name, each in network.named_buffers() if is_writable(each)}
        return unsaved_state(network) | buffers

    return differing(after_a_pass(), after_a_pass())


def _is_close(found: Tensor, wanted: Tensor, tolerance: float) -> bool:
    """A logit near zero is judged by the typical one: the median, since a masked class's is huge."""
    sizes = wanted.abs().cpu()
    typical = sizes[sizes > 0].median().nan_to_num()
    return bool(((found - wanted).abs().cpu() <= tolerance * (sizes + typical)).all())

"""Whether a run can go on from the last epoch of another, which differs from it only in when it stops."""

from gensweep.worker.config import RunConfig
from gensweep.worker.networks import NETWORKS
from gensweep.worker.training.schedule import share_of_lr
from gensweep.worker.training.stopping import Floors, milestone_of, was_missed_before


def why_not_passed(config: RunConfig, earlier: RunConfig, epoch: int, floors: Floors) -> str | None:
    """None if a run under `config` would come to the very state that `earlier` had after `epoch`."""
    if epoch > config.max_epochs:
        return "the earlier run went past the new max_epochs, and only its last state is kept"
    if config.schedule != "constant" and any(
        share_of_lr(config, each) != share_of_lr(earlier, each) for each in range(1, epoch + 1)
    ):
        return f"the schedule {config.schedule} depends on max_epochs, so the earlier epochs had other learning rates"
    if not was_missed_before(epoch, milestone_of(config), earlier, floors):
        return "the earlier run may have passed the new milestone before it stopped"
    return None


def converges_too(config: RunConfig, earlier: RunConfig) -> bool:
    """Whether weights at which `earlier` converged are sure to meet the milestone of `config`."""
    return config.stop_on == earlier.stop_on and config.milestone >= earlier.milestone


def has_only_weights(config: RunConfig) -> bool:
    """Whether the weights are all of a run's state, so that it can go on without the optimiser's."""
    is_built_in = config.model in NETWORKS and not (config.objective or config.arguments("loss"))
    return is_built_in and config.optimizer in ("sgd", "sam") and not config.momentum


def old_checkpoints_obstacle(config: RunConfig) -> str | None:
    """The first release's checkpoints have only the `state_dict`s, and nothing watched for other state."""
    if config.arguments("model") or config.arguments("optimizer"):
        return "the earlier run's checkpoint is from gensweep 0.1.0, and may lack state that your code keeps"
    return None

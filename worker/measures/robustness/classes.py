"""The training examples, class by class."""

from torch import Tensor

from gensweep.errors import Undefined
from gensweep.worker.measures.trained_run import TrainedRun


def classes_with_pairs(run: TrainedRun) -> list[Tensor]:
    """The places, on the CPU, of each class's examples. A class of one has no pair, and is left out."""
    run.require_classes()
    labels = run.train.targets.cpu()
    classes = labels.argsort(stable=True).split(labels.unique(return_counts=True)[1].tolist())
    if not (paired := [members for members in classes if len(members) > 1]):
        raise Undefined("no class has two training examples")
    if lone := len(classes) - len(paired):
        run.notes.add(f"the measures that pair a class's examples leave out the classes that have only one ({lone})")
    return paired

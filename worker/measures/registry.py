"""The built-in measures by name, with what each declares: its formula, source, cost, needs, settings and so on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from gensweep.traits import Direction, Traits

Function = TypeVar("Function", bound=Callable[..., Any])
FIRST_FAMILIES = ("thesis", "capacity", "transfer")  # users may have had their own measures under any later name
FAMILIES = (*FIRST_FAMILIES, "jiang", "curvature", "spectra", "robustness", "evidence", "initialisation", "retraining")
# What a value depends on, beside the network. "labels" are the training examples with their targets, and "inputs" those
# without. "first weights" are those before training.
Need = Literal["inputs", "labels", "test data", "first weights", "epoch 1", "losses", "milestone", "retraining"]
# Changes to the weights, at every moment, that leave each answer as it is. "rescaling" multiplies one layer by c and
# divides the next by c; "logit scale" multiplies the last layer by c.
Change = Literal["rescaling", "logit scale"]
# From a measure's settings, the most trainings of the run's length that it takes. Measures with the same function share
# those trainings.
Trainings = Callable[[dict[str, Any]], int]
LABELS: tuple[Need, ...] = ("labels",)
ANY_SCALE: tuple[Change, ...] = ("rescaling", "logit scale")


class Setting(NamedTuple):
    """A measure declares one as a keyword-only argument, such as `draws: Annotated[int, Setting(100, ge=2)]`."""

    default: Any
    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None

    @property
    def bounds(self) -> dict[str, float]:
        return {name: bound for name, bound in self._asdict().items() if name != "default" and bound is not None}


@dataclass(frozen=True)
class Measure:
    function: Callable[..., Any]  # of a TrainedRun, and its settings
    family: str
    formula: str
    source: str
    passes: float  # its rough cost by itself, in forward passes over CIFAR-10's training set
    traits: Traits
    needs: tuple[Need, ...]
    survives: tuple[Change, ...]  # the changes that leave its value as it is
    settings: dict[str, tuple[Any, Setting]]  # each with its type
    version: int
    own_network_version: int  # at least `version`
    trainings: Trainings | None = None  # their cost is not in `passes`
    shares: str | None = None  # a name for the work that takes most of its passes, if other measures have it too

    @property
    def retrains(self) -> bool:
        return "retraining" in self.needs

    def belongs_to(self, family: str) -> bool:
        """Beside its own family there are `all`, which trains nothing again, and `cheap`, for every snapshot."""
        if family in ("all", "cheap"):
            return not self.retrains and (family == "all" or self.passes < 1)
        return family == self.family


MEASURES: dict[str, Measure] = {}


def measure(
    family: str,
    source: str,
    passes: float = 0,
    *,
    needs: tuple[Need, ...] = (),
    survives: tuple[Change, ...] = (),
    direction: Direction = "rises",
    is_logarithm: bool = False,
    version: int = 1,
    own_network_version: int = 1,
    name: str | None = None,
    formula: str | None = None,
    trainings: Trainings | None = None,
    shares: str | None = None,
) -> Callable[[Function], Function]:
    """Register a function, by default under its own name, and with its docstring's first paragraph as the formula.

    Raise `version` past both versions when its numbers or nulls change, so that stores take it again. If they change
    only for users' own networks, raise `own_network_version` instead, and the values of built-in networks stand.
    """

    def register(function: Function) -> Function:
        hints = get_type_hints(getattr(function, "func", function), include_extras=True)  # of a partial's function
        settings: Any = {key: get_args(hint) for key, hint in hints.items() if get_origin(hint) is Annotated}
        text = formula or " ".join(str(function.__doc__).split("\n\n")[0].split())
        traits = Traits(direction, is_logarithm, sees_test_set="test data" in needs)
        versions = version, max(version, own_network_version)
        MEASURES[name or function.__name__] = Measure(
            function, family, text, source, passes, traits, needs, survives, settings, *versions, trainings, shares
        )
        return function

    return register

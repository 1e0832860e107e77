"""Axes that are distributions, such as `lr: {log_uniform: [1e-4, 0.1]}`, and the values drawn from them.

Any change to a drawn value gives its run a new id, and orphans what users have trained.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from gensweep.format.settings import SEEDS
from gensweep.orchestrator.sweep.axes import Axis, Draws, Grid, sampled_keys
from gensweep.orchestrator.sweep.document import Node, quoted
from gensweep.orchestrator.sweep.lists import Plugins, defaults_of
from gensweep.orchestrator.sweep.settings import is_own, meaning, placed, read_axis, read_value, shapes_weights
from gensweep.orchestrator.sweep.sobol import DIMENSIONS, sobol_points

KINDS = ("log_uniform", "uniform", "choice")
DIGITS = 4  # few enough to type after --only, and to hide how another machine rounds a power


@dataclass(frozen=True)
class Distribution(Axis):
    """Its `values` are the choices, or the two ends of a range."""

    kind: str
    node: Node
    is_whole: bool = False  # for an own setting, only how the ends are written


def read_distribution(key: str, node: Node) -> Distribution:
    if key in SEEDS:
        raise node.error("seeds make repeats, and are not sampled; list them, as in [0, 1, 2].")
    if not shapes_weights(key):
        raise node.error(f"{key} cannot be sampled, since it changes no run; list its values.")
    entries = node.entries(KINDS)
    if len(entries) != 1:
        raise node.error(f"a distribution is one of {', '.join(KINDS)}, as in {{uniform: [0, 0.5]}}; give one.")
    ((kind, listed),) = entries.items()
    if kind == "choice":
        return Distribution(read_axis(key, listed), kind, node)
    if len(ends := listed.items()) != 2:
        raise listed.error(f"a range has two ends, as in [0.001, 0.1]; to draw from a list, write choice for {kind}.")
    low, high = (read_value(key, end) for end in ends)
    if not {type(low), type(high)} <= {int, float}:
        raise listed.error(f"the ends of a range are numbers; to draw from other values, write choice for {kind}.")
    if low >= high:
        raise listed.error(f"{low:g} is not below {high:g}; write the lower end first, and the higher one second.")
    if kind == "log_uniform" and low <= 0:
        raise listed.error(f"{low:g} has no logarithm; give a lower end above 0, or use uniform.")
    if not math.isfinite(float(high) - low if kind == "uniform" else high / low):
        raise listed.error("this range is too wide for a float; narrow it.")
    is_whole = type(low) is type(high) is int and not (is_own(key) and any("." in end.text() for end in ends))
    return Distribution((low, high), kind, node, is_whole)


def read_samples(node: Node, most: int) -> int:
    text = node.text()
    with placed(node):
        count = meaning(text)
    if type(count) is not int or not 1 <= count <= most:
        raise node.error(f"{quoted(text)} is not a number of samples; give a whole number from 1 to {most:,}.")
    return count


def distributions_of(grid: Grid) -> dict[str, Distribution]:
    return {key: value for key, value in grid.items() if isinstance(value, Distribution)}


def dimensions_of(shared: Sequence[Grid], own: Grid) -> list[str]:
    """The setting that each dimension of the sequence is for: the sweep's by name, and then the group's own.

    One that a group or --set fixes keeps its place. So groups get the same draws for the axes that they share.
    """
    first = sorted({key for layer in shared for key in distributions_of(layer)})
    return first + sorted(key for key in distributions_of(own) if key not in first)


def drawn(grid: Grid, dimensions: list[str], samples: int | None, plugins: Plugins) -> Grid:
    """The grid, with draws in place of its distributions."""
    found = dict(grid)
    for key, distribution in distributions_of(grid).items():
        if samples is None:
            raise distribution.node.error(
                "a distribution needs a number of draws; add `samples: 32` at the top level, or --set samples=32."
            )
        if len(dimensions) > DIMENSIONS:
            raise distribution.node.error(f"at most {DIMENSIONS} settings can be sampled; fix or list some of them.")
        shares = sobol_points(samples)[:, dimensions.index(key)].tolist()
        is_whole = distribution.is_whole and not any(type(each) is float for each in defaults_of(key, plugins))
        values = tuple(_draw(distribution, share, is_whole) for share in shares)
        found[key] = Draws(values, is_range=distribution.kind != "choice")
    return found


def ranges_that_may_be_fractions(grid: Grid, plugins: Plugins) -> Iterator[str]:
    """A note for each own setting that is drawn in whole numbers, with no default to confirm that."""
    for key, distribution in distributions_of(grid).items():
        if is_own(key) and distribution.is_whole and not {int, float} & set(map(type, defaults_of(key, plugins))):
            low, high = distribution.values
            yield f"{key} is drawn in whole numbers; for fractions, write [{low}.0, {high}.0]."


def describe_repeats(grid: Grid) -> Iterator[str]:
    keys = sampled_keys(grid)
    draws = list(zip(*(grid[key].values for key in keys), strict=True))
    if (different := len(set(draws))) < len(draws):
        yield f"Only {different:,} of the {len(draws):,} samples of {', '.join(keys)} differ; each is trained once."


def _draw(distribution: Distribution, share: float, is_whole: bool) -> object:
    """The value below which that share of the distribution lies."""
    if distribution.kind == "choice":
        return distribution.values[int(share * len(distribution.values))]
    low, high = distribution.values
    top = high + 1 if is_whole else high  # a whole number stands for all up to the next, so both ends can be drawn
    is_log = distribution.kind == "log_uniform"
    value = low * (top / low) ** share if is_log else low + share * (top - low)
    if is_whole:
        return min(max(math.floor(value), low), high)
    # Digits are counted on the range's width, so that [0.99, 0.999] has as many values as [0, 0.9].
    scale = Decimal(min(value, high - low) if is_log else high - low)
    return float(min(max(round(value, DIGITS - 1 - scale.adjusted()), low), high))

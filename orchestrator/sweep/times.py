"""`snapshots`, `measure_at` and --at: the times in a run at which its weights are kept, and at which it is measured."""

import math
import re
from collections.abc import Iterable, Iterator

from gensweep.errors import InputError
from gensweep.format.snapshots import FINAL, LOG, Milestone, Snapshot, milestones_among
from gensweep.orchestrator.sweep.document import Node, quoted
from gensweep.orchestrator.sweep.ranges import check_number
from gensweep.orchestrator.sweep.settings import meaning, placed

TIME_KEYS = ("snapshots", "measure_at")
EVERY_SNAPSHOT = "snapshots"  # as a time at which to measure: the end, and each snapshot
MAX_SNAPSHOTS = 1000

Times = tuple[Snapshot, ...]

_FORMS = "an epoch such as 5, `log` for 0, 1, 2, 4, 8, …, or a milestone such as loss=0.1 or error=0.05"
_NOTHING = ("none", "null", "~", "false", "no", "off")
_MILESTONE = re.compile(r"(?P<quantity>[a-z_ ]+?)\s*(?P<sign><=|>=|==|[=<>:≤≥])\s*(?P<value>.*)")


def read_times(key: str, node: Node) -> Times:
    """The value of one of TIME_KEYS. A list is one value, never an axis."""
    times: list[Snapshot] = []
    for item in node.items() if node.is_list else [node]:
        texts = list(_texts(item))
        with placed(item):
            times += [time for text in texts for time in _parse(text, key)]
    with placed(node):
        return _checked(times, key)


def read_at(texts: Iterable[str]) -> Times:
    """The value of --at, which may be given several times."""
    try:
        return _checked([time for text in texts for time in _parse(text, "measure_at")], "measure_at")
    except ValueError as error:
        raise InputError(f"--at: {error}") from None


def spelt_out(snapshots: Iterable[Snapshot], measure_at: Times) -> tuple[Times, Times]:
    """A run's `snapshots` and `measure_at`. Whatever is measured is a snapshot too."""
    kept = in_order({*snapshots, *measure_at} - {FINAL, EVERY_SNAPSHOT})
    if len(kept) > MAX_SNAPSHOTS:
        raise InputError(_too_many(len(kept)).capitalize())
    return kept, (FINAL, *kept) if EVERY_SNAPSHOT in measure_at else measure_at


def _texts(node: Node) -> Iterator[str]:
    """To YAML, `loss: 0.1` is a mapping."""
    if not node.is_mapping:
        yield node.text()
        return
    for quantity, values in node.entries().items():
        for value in values.items() if values.is_list else [values]:
            yield f"{quantity}={value.text()}"


def _parse(text: str, key: str) -> list[Snapshot]:
    words = [word.strip() for word in text.strip().lower().removeprefix("[").removesuffix("]").split(",")]
    if words == [""] and not text.strip():
        raise ValueError(f"the value is missing; give {_FORMS}.")
    return [_time(word.strip("{}"), key) for word in words if word and word not in _NOTHING]


def _time(word: str, key: str) -> Snapshot:
    if word in (LOG, FINAL) or (word == EVERY_SNAPSHOT and key == "measure_at"):
        return word
    if word == "initial":
        return 0
    if match := _MILESTONE.fullmatch(word):
        return _milestone(word, match).name
    number = meaning(word)
    if type(number) is int and number >= 0:
        if number >= 2**31:
            raise ValueError(f"no run has {quoted(word)} epochs; for its last one, write `final`.")
        return number
    if type(number) is float and 0 < number < math.inf:
        raise ValueError(
            f"{quoted(word)} is not a whole number of epochs; for the first epoch with that training loss, write "
            f"loss={number:g}."
        )
    others = ", `final` or `snapshots`" if key == "measure_at" else ""
    raise ValueError(f"{quoted(word)} is not a time in a run; give {_FORMS}{others}, with commas between them.")


def _milestone(word: str, match: re.Match[str]) -> Milestone:
    quantity = re.sub("^train(ing)?[_ ]", "", match["quantity"])
    if quantity not in ("loss", "error"):
        remedy = "as in error=0.05 for an accuracy of 95%" if "acc" in quantity else "as in loss=0.1 or error=0.05"
        raise ValueError(
            f"{quoted(word)} is not a milestone; give the training set's loss or error, {remedy}, or a plain epoch."
        )
    if match["sign"] in (">", ">=", "≥"):
        raise ValueError(f"a milestone is the first epoch at or below a value, not {quoted(word)}; write it with =.")
    value = meaning(match["value"])
    if type(value) in (int, float):
        check_number(value, match["value"], None)
        if 0 < value < math.inf if quantity == "loss" else 0 <= value < 1:
            return Milestone(quantity, abs(value))  # -0.0 would have another name
    remedy = "a number above 0, as in loss=0.1" if quantity == "loss" else "a share below 1, as in error=0.05 for 5%"
    raise ValueError(f"{quoted(word)} is not a milestone; give {remedy}.")


def _checked(times: list[Snapshot], key: str) -> Times:
    if key == "measure_at" and not times:
        raise ValueError(f"this leaves no time at which to measure; give `final`, `snapshots`, {_FORMS}.")
    if (count := len(set(times) - {FINAL, EVERY_SNAPSHOT})) > MAX_SNAPSHOTS:
        raise ValueError(_too_many(count))
    return in_order(set(times))


def _too_many(count: int) -> str:
    return f"a run may have {MAX_SNAPSHOTS:,} snapshots, not {count:,}; name fewer, or use `log`."


def in_order(times: set[Snapshot]) -> Times:
    """The words, the epochs, and then the milestones of each kind in the order in which a run reaches them."""
    words = [word for word in (FINAL, EVERY_SNAPSHOT, LOG) if word in times]
    epochs = sorted(time for time in times if isinstance(time, int))
    milestones = sorted(map(Milestone.from_name, milestones_among(times - {EVERY_SNAPSHOT})), reverse=True)
    return (*words, *epochs, *(milestone.name for milestone in milestones))

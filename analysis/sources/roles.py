"""What each column of a table is for, by its name and its cells."""

import re
from enum import Enum, auto
from fnmatch import fnmatchcase

import pandas as pd

from gensweep.analysis.sources.cells import is_missing, is_numeric, label, level
from gensweep.analysis.sources.columns import folded
from gensweep.analysis.sources.source import STANDARD_ERROR
from gensweep.analysis.sources.trackers import (
    BOOKKEEPING,
    FINISHED,
    RESULT_PREFIXES,
    SETTING_PREFIXES,
    TAG_PREFIXES,
    split_prefix,
    without_prefix,
)
from gensweep.format.columns import CIRCUMSTANCES, OUTCOMES


class Role(Enum):
    SEED = auto()
    STATE = auto()
    SETTING = auto()
    BOOKKEEPING = auto()
    MEASURE = auto()
    OTHER = auto()  # an outcome such as test_accuracy, text, or nothing


_LEARNING_RATE = re.compile(r"((base|max|min|peak|init|initial)_)?(lr|learning_?rate)")
# Not alpha, rho or the like, which are measures' names too.
_SETTING = re.compile(
    rf"{_LEARNING_RATE.pattern}|width|depth|wd|weight_?decay|dropout(_p|_rate|_prob)?|momentum|nesterov"
    r"|((per_device_)?train_)?batch_?size|bs|optimi[sz]er|(lr_)?scheduler?|warmup(_steps|_epochs|_ratio)?|max_epochs"
    r"|model(_name)?|arch|architecture|activation|hidden(_size|_dim|_units)?|width_multiplier|widen_factor"
    r"|(n|num)_(layers|heads|blocks|filters|channels|hidden|units)|dataset|augment|augmentation|label_smoothing"
    r"|train_size|random_labels|label_noise|confusion_size"
)
_SEED = re.compile(
    r"\w*(?<!per_)(?<!by_)(?<!over_)(?<!across_)(?<!cross_)seed(_?\d+)?|seeds|random_?state|rng(_state|_key)?"
    r"|seed_(id|idx|index|no|num|number|value|everything|data|init|model|split|train|run)"
    r"|rep|repeat|repetition|replicate|replica|fold|trial_index"  # other ways to run one configuration again
)
_STATE = re.compile(r"((run|trial|job)_)?(state|status)")
# These stand in a run's config, and say only where it ran.
_PLACE = re.compile(
    r"device|gpu|(gpu|device|job|slurm_job|run|trial)_ids?|num_workers|local_rank|(master_)?port"
    r"|host(name)?|(run|exp|experiment)_name|(output|out|log|logging|save|work|checkpoint|ckpt)_?(dir|path)|timestamp"
)
_OBJECTIVE = re.compile(r"value|values[._]\d+", re.IGNORECASE)


def assign_roles(runs: pd.DataFrame) -> dict[str, Role]:
    declared = _declared_settings(list(runs))
    by_plain_name = {folded(without_prefix(name)): name for name in declared}
    roles = {}
    for name in map(str, runs):
        if name in declared:
            roles[name] = _role_in_config(runs[name])
        elif _repeats_a_setting(runs, name, by_plain_name):
            roles[name] = Role.BOOKKEEPING
        else:
            roles[name] = _role(runs, name, is_reported=_is_reported(runs, name, by_plain_name))
    return roles


def is_named_like_a_setting(column: str) -> bool:
    return bool(_SETTING.fullmatch(_last_part(column)))


def is_named_like_a_learning_rate(column: str) -> bool:
    return bool(_LEARNING_RATE.fullmatch(_last_part(column)))


def is_named_like_a_seed(column: str) -> bool:
    return any(map(_SEED.fullmatch, (_last_part(column), _snake_case(without_prefix(column)))))


def _last_part(column: str) -> str:
    """`random_seed`, of `config/trainer.randomSeed`."""
    return _snake_case(re.split(r"[./:]", without_prefix(column))[-1])


def _snake_case(name: str) -> str:
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name)).strip("_")


def _declared_settings(columns: list[str]) -> list[str]:
    """Those under a prefix such as `config/`. `params_norm` may be a measure, so that spelling needs evidence."""
    prefixes = {name: split_prefix(name)[:2] for name in columns if split_prefix(name)[0] in SETTING_PREFIXES}
    certain = {
        (prefix, mark)
        for name, (prefix, mark) in prefixes.items()
        if (mark != "_" and (prefix, mark) != ("params", "/"))
        or is_named_like_a_setting(name)
        or _SEED.fullmatch(_last_part(name))
        or _is_from_optuna(columns)
    }
    return [name for name, spelling in prefixes.items() if spelling in certain]


def _is_from_optuna(columns: list[str]) -> bool:
    return any(name.lower() in ("number", "datetime_start") or name.startswith("user_attrs") for name in columns)


def _role_in_config(column: pd.Series) -> Role:
    words = _snake_case(without_prefix(str(column.name))).split("_")
    if words[0] == "wandb":
        return Role.BOOKKEEPING
    if _is_seed(column) or ({"seed", "seeds"} & set(words) and _has_no_fractions(column)):
        return Role.SEED
    if _PLACE.fullmatch(_last_part(str(column.name))):
        return Role.BOOKKEEPING
    return Role.SETTING


def _repeats_a_setting(runs: pd.DataFrame, name: str, declared: dict[str, str]) -> bool:
    twin = declared.get(folded(without_prefix(name)))
    return name != "group" and twin is not None and runs[name].map(level).equals(runs[twin].map(level))


def _is_reported(runs: pd.DataFrame, name: str, declared: dict[str, str]) -> bool:
    """Whether the run logged it, so that it is no setting whatever its name."""
    if split_prefix(name)[0] in RESULT_PREFIXES:
        return True
    if twin := declared.get(folded(without_prefix(name))):  # unless it fills the other's gaps, as in a joined table
        return not (runs[twin].map(is_missing) & ~runs[name].map(is_missing)).any()
    if name.startswith("train/") and is_named_like_a_learning_rate(name):  # a schedule's, beside the setting
        return any(is_named_like_a_learning_rate(other) for other in runs if other != name)
    return False


def _role(runs: pd.DataFrame, name: str, is_reported: bool) -> Role:
    plain, last = folded(without_prefix(name)), _last_part(name)
    is_tag = split_prefix(name)[0] in TAG_PREFIXES
    if any(fnmatchcase(plain, pattern) for pattern in BOOKKEEPING) or _PLACE.fullmatch(plain):
        return Role.BOOKKEEPING
    if _is_objective(name, list(runs)):
        return Role.BOOKKEEPING
    if f"{name.rpartition('.')[0]}._type" in runs:  # the size of one of W&B's images, in bytes or pixels
        return Role.BOOKKEEPING
    if _is_seed(runs[name]):
        return Role.SEED
    if not is_tag and (_STATE.fullmatch(plain) or (_STATE.fullmatch(last) and _has_finished_runs(runs[name]))):
        return Role.STATE
    if _SETTING.fullmatch(last) and not is_reported:
        return Role.SETTING
    if is_tag or _LEARNING_RATE.fullmatch(last):  # the rate at the last step
        return Role.BOOKKEEPING
    if plain in ("group", *OUTCOMES, *CIRCUMSTANCES) or plain.endswith(STANDARD_ERROR) or not is_numeric(runs[name]):
        return Role.OTHER
    return Role.MEASURE


def _is_objective(name: str, columns: list[str]) -> bool:
    """Optuna's, which is mostly a held-out score. Where the study names it, its column is such as `value_accuracy`."""
    if name.startswith("value_"):
        return "datetime_start" in columns
    return bool(_OBJECTIVE.fullmatch(name)) and _is_from_optuna(columns)


def _has_finished_runs(column: pd.Series) -> bool:
    return any(folded(label(cell)) in FINISHED for cell in column)


def _is_seed(column: pd.Series) -> bool:
    name = str(column.name)
    return without_prefix(name) == "seed" or (is_named_like_a_seed(name) and _has_no_fractions(column))


def _has_no_fractions(column: pd.Series) -> bool:
    """A measure such as `variance_of_seed` has them."""
    return all(value.is_integer() for value in map(level, column) if isinstance(value, float))

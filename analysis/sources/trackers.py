"""How experiment trackers name the columns and states of their exports. Each field holds words, in lower case."""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Tracker:
    setting_prefixes: str = ""  # of what a run was given
    result_prefixes: str = ""  # of what it reported
    attribute_prefixes: str = ""  # of what may be either
    tag_prefixes: str = ""  # of what may be a setting, and is never a result
    finished: str = ""  # states
    unfinished: str = ""
    success_flags: str = ""  # columns of true and false
    failure_flags: str = ""
    bookkeeping: str = ""  # globs, with underscores for spaces


TRACKERS = {
    # wandb.apis.public.Run, and the CSV of the runs table
    "W&B": Tracker(
        setting_prefixes="config",
        result_prefixes="summary summary_metrics",
        finished="finished",
        unfinished="crashed failed killed running pending preempting preempted",
        bookkeeping="_step _runtime _timestamp _wandb* system.* name id notes user tags created updated runtime sweep "
        "created_at end_time job_type hostname commit gpu_count gpu_type",
    ),
    # mlflow.search_runs, Run.to_dictionary, RunStatus, and the CSV of the runs page
    "MLflow": Tracker(
        setting_prefixes="params data.params",
        result_prefixes="metrics data.metrics",
        attribute_prefixes="info",
        tag_prefixes="tags data.tags",
        finished="finished",
        unfinished="failed killed running scheduled",
        bookkeeping="run_id run_uuid run_name experiment_id user_id artifact_uri start_time end_time duration "
        "source_type source_name lifecycle_stage mlflow.* system/*",
    ),
    # Study.trials_dataframe and TrialState
    "Optuna": Tracker(
        setting_prefixes="params",
        result_prefixes="values",
        attribute_prefixes="user_attrs",
        finished="complete",
        unfinished="fail pruned running waiting",
        bookkeeping="number datetime_start datetime_complete duration system_attrs* intermediate_values* "
        "distributions[._]*",
    ),
    # ray.tune.result and Trial. `done` is no state: it is false in the last result of many a finished trial.
    "Ray Tune": Tracker(
        setting_prefixes="config",
        finished="terminated",
        unfinished="error running pending paused",
        success_flags="done",
        bookkeeping="trial_id experiment_tag date timestamp pid hostname node_ip should_checkpoint logdir "
        "checkpoint_dir_name training_iteration time_this_iter_s time_total_s *_since_restore timesteps_total "
        "timesteps_this_iter episodes_total episodes_this_iter warmup_time trial_name iter total_time_(s)",
    ),
    "training scripts": Tracker(
        setting_prefixes="hp hparams hyperparameters args cfg",
        finished="completed done ok success succeeded",
        unfinished="cancelled canceled aborted errored failure timeout oom queued",
        success_flags="finished completed converged",
        failure_flags="failed crashed diverged",
        bookkeeping="index idx row run trial job_id exit_code step epoch global_step */step */epoch */global_step "
        "stopped_epoch *[/_]runtime wall_time lr-* *_per_second *total_flos",  # as Lightning and Transformers log them
    ),
}


def _words(field: str) -> frozenset[str]:
    return frozenset(word for tracker in TRACKERS.values() for word in getattr(tracker, field).split())


SETTING_PREFIXES = _words("setting_prefixes")
RESULT_PREFIXES = _words("result_prefixes")
TAG_PREFIXES = _words("tag_prefixes")
PREFIXES = SETTING_PREFIXES | RESULT_PREFIXES | TAG_PREFIXES | _words("attribute_prefixes")
FINISHED = _words("finished")
UNFINISHED = _words("unfinished")
SUCCESS_FLAGS = _words("success_flags")
FAILURE_FLAGS = _words("failure_flags")
BOOKKEEPING = _words("bookkeeping") | SUCCESS_FLAGS | FAILURE_FLAGS

_LONGEST_FIRST = "|".join(map(re.escape, sorted(PREFIXES, key=len, reverse=True)))
_PREFIXED = re.compile(rf"({_LONGEST_FIRST})([./_:])\s*(.+)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def split_prefix(column: str) -> tuple[str, str, str]:
    """`config/lr` as ("config", "/", "lr"), and `lr` as ("", "", "lr")."""
    match = _PREFIXED.fullmatch(column)
    return (match[1].lower(), match[2], match[3]) if match else ("", "", column)


def without_prefix(column: str) -> str:
    return split_prefix(column)[2]

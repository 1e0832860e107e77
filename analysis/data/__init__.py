"""Tables that ship with the package.

measure_traits.csv is what the built-in measures declare, since their registry cannot be loaded without torch.
`python -m tests.analysis.test_traits` writes it.

The others are from *An Empirical Investigation of Training Speed and Generalisation* (MSc thesis, Oxford, 2021).
thesis_runs.csv has the 270 runs of Appendix A, in its order and its scales, and thesis_statistics.csv its NCMI and
Kendall tables.
"""

from pathlib import Path

MEASURE_TRAITS = Path(__file__).with_name("measure_traits.csv")
THESIS_RUNS = Path(__file__).with_name("thesis_runs.csv")
THESIS_STATISTICS = Path(__file__).with_name("thesis_statistics.csv")
THESIS_TRAIN_EXAMPLES, THESIS_TEST_EXAMPLES = 50_000, 10_000
THESIS_HPARAMS = ("lr", "width", "depth")
THESIS_MEASURES = (
    "sotl",
    "sotl_e50",
    "tse_ema",
    "pac_bayes_sharpness",
    "value_sensitivity",
    "initial_grad_variance",
    "final_grad_variance",
)
# What makes each group that group: a run with its name and other settings is none of the thesis's.
_CONTROL = {"model": "skipinit", "optimizer": "sgd", "augment": "false", "views": 1.0}
_CONTROL |= {"random_labels": 0.0, "confusion_size": 0.0}
THESIS_GROUPS: dict[str, dict[str, object]] = {
    "control": _CONTROL,
    "augmentation": _CONTROL | {"augment": "true"},
    "logit_averaging": _CONTROL | {"augment": "true", "views": 4.0},
    "sgld": _CONTROL | {"optimizer": "sgld"},
    "mlp": _CONTROL | {"model": "mlp"},
    "resnet": _CONTROL | {"model": "resnet"},
}

"""thesis_runs.csv: the 270 runs of Appendix A, in its order and its scales, of

*An Empirical Investigation of Training Speed and Generalisation* (MSc thesis, University of Oxford, 2021).
"""

from pathlib import Path

THESIS_RUNS = Path(__file__).with_name("thesis_runs.csv")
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

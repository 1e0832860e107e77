"""What only the thesis asks: its verdicts, its tables, τ against tse_ema, and a rerun beside its published runs.

The thesis is *An Empirical Investigation of Training Speed and Generalisation* (MSc, Oxford, 2021). This folder builds
on `findings` and `output`, which never import it. `published` reads its runs, `examination` adds to a study's findings,
and `appendix` adds to its report.
"""

"""The measures of Jiang et al. 2020, as Dziugaite et al. 2020 compute them."""

from gensweep.worker.measures.jiang import norms, pac_bayes, training  # noqa: F401

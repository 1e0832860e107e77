"""The measures of Jiang et al. 2020, as Dziugaite et al. 2020 compute them."""

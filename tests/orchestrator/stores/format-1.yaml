# The sweep of the store in format-1/, which was stopped two epochs into its third run. Neither may be made anew.
name: format-1
base:
  dataset: digits
  train_size: 200
  model: shallow
  width: 8
  momentum: 0.5
  max_epochs: 4
  noise_draws: 2
  measures: [thesis, pac_bayes_bound, log_l2_capacity]
grid:
  lr: [0.05, 0.1, 0.2]

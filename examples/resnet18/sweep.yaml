name: resnet18
base:
  dataset: digits
  train_size: 256
  model: parts.py:resnet18
  stop_on: error
  milestone: 0
  momentum: 0.9
  max_epochs: 12
  measures: [sotl, tse_ema, margin, log_l2_path_capacity, distance_from_init]
grid:
  lr: [0.003, 0.01, 0.03]
  model.zero_init_residual: [false, true]

# Every run soon fits its training set. With enough weight decay and data, it generalises much later: it groks.
name: modular_addition
base:
  dataset: plugins.py:sums
  model: plugins.py:transformer
  optimizer: adamw
  lr: 0.01
  batch_size: 512  # the whole training set, so an epoch is one step
  milestone: 0  # go on after the training set is fitted
  max_epochs: 1000
  snapshots: [log, 96, 192, 384, 640, 768, 896, error=0]  # the last is when the training set is fitted
  measure_at: snapshots
  measures: [sotl, margin, distance_from_init, final_grad_variance]
grid:
  weight_decay: [0.1, 0.3, 0.6, 1, 1.5, 2]
  dataset.train_fraction: [0.5, 0.55, 0.6, 0.65]

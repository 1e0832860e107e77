# SAM against SGD, both under label smoothing. Do the measures that rank SGD's runs also rank SAM's?
#   gensweep train examples/sam/sweep.yaml
name: sam
base:
  dataset: digits
  train_size: 256
  data_seed: 0  # every seed trains on the same 256 images, so the gap does not vary with the subset
  model: mlp
  depth: 1
  bias: true
  label_smoothing: 0.1
  momentum: 0.9
  warmup_epochs: 2
  stop_on: error  # smoothing keeps the plain loss from getting near 0
  milestone: 0
  max_epochs: 100
  measures: [sotl, margin, distance_from_init, epsilon_sharpness]
grid:
  lr: [0.02, 0.05, 0.1]
  width: [8, 16]
groups:
  sgd: {optimizer: sgd}
  sam: {optimizer: sam, sam_rho: 0.05}
seeds: [0, 1]

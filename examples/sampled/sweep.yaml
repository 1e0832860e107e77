# A sampled search: 32 draws of the learning rate, weight decay and batch size together, each at two widths.
#   gensweep train examples/sampled/sweep.yaml
#   gensweep train examples/sampled/sweep.yaml --set samples=64  # trains only the 32 new draws
name: sampled
base:
  dataset: digits
  train_size: 256
  data_seed: 0  # every run trains on the same 256 images
  model: mlp
  depth: 1
  momentum: 0.9
  milestone: 0.1
  max_epochs: 200
  measures: [sotl, margin, distance_from_init]
grid:
  lr: {log_uniform: [0.01, 0.1]}
  weight_decay: {log_uniform: [1e-5, 3e-3]}
  batch_size: {choice: [16, 32, 64]}
  width: [4, 16]
samples: 32

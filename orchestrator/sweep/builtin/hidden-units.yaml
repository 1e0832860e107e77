# The third test of Neyshabur et al. 2017: a capacity measure falls as a hidden layer grows and the test error falls.
name: hidden-units
base:
  dataset: mnist
  model: shallow
  batch_size: 64
  lr: 0.01
  momentum: 0.9
  stop_on: error
  milestone: 0
  max_epochs: 1000
  measures: [capacity]
grid:
  width: [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192]
seeds: [0, 1, 2]

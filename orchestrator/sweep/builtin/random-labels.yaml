# The first test of Neyshabur et al. 2017: a capacity measure is larger for random labels, and grows faster there.
name: random-labels
base:
  dataset: cifar10
  model: vgg
  width: 32
  depth: 2
  batch_size: 64
  lr: 0.01
  momentum: 0.9
  stop_on: error
  milestone: 0
  max_epochs: 1000
  measures: [capacity]
grid:
  random_labels: [0, 1]
  train_size: [1000, 2000, 5000, 10000, 20000, 50000]
seeds: [0, 1, 2]

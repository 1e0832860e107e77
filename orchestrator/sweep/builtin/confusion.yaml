# The second test of Neyshabur et al. 2017: a capacity measure rises with the test error, as randomly labelled images
# are added to 10,000 clean ones.
name: confusion
base:
  dataset: cifar10
  train_size: 10000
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
  confusion_size: [0, 1000, 2000, 3000, 4000, 5000]
seeds: [0, 1, 2]

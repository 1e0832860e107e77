# The study of "An Empirical Investigation of Training Speed and Generalisation" (MSc thesis, University of Oxford,
# 2021): six groups of 45 runs on CIFAR-10.
name: thesis
base:
  dataset: cifar10
  model: skipinit
  optimizer: sgd
  batch_size: 32
  milestone: 0.01
  max_epochs: 400
grid:
  lr: [0.001, 0.0016, 0.003, 0.006, 0.01]
  width: [8, 12, 16]
  depth: [2, 3, 4]
groups:
  control: {}
  augmentation: {augment: true}
  logit_averaging: {views: 4, milestone: 0.25, max_epochs: 250}
  sgld: {optimizer: sgld}  # at the default temperature, 1/N
  mlp: {model: mlp, bias: true, input_scale: 1.24}  # docs/replication/readings.md has the evidence
  resnet: {model: resnet}
seeds: [0]

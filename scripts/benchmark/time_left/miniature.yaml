# The thesis's six groups in miniature: the 48 runs whose costs are in costs.csv. It was the first release's demo.
name: miniature
base:
  dataset: digits
  milestone: 0.05
  max_epochs: 40
  crop_padding: 1
  flip: false  # a mirrored digit is another sign
  burn_in_steps: 100
  noise_draws: 12
grid:
  lr: [0.05, 0.1]
  width: [3, 4]
  depth: [1, 2]
groups:
  control: {}
  augmentation: {augment: true, milestone: 0.25}
  logit_averaging: {views: 4, milestone: 0.25}
  sgld: {optimizer: sgld, grid: {lr: [0.005, 0.01]}}
  mlp: {model: mlp}
  resnet: {model: resnet}

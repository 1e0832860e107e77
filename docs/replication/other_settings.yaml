# Other readings of what the thesis leaves unstated, judged by the gradient variance early in training.
name: other_settings
base:
  model: mlp
  width: 8
  max_epochs: 1
  measures: [initial_grad_variance]
  gradient_examples: 1000
grid:
  lr: [0.001, 0.003, 0.01]
  depth: [2, 3, 4]
groups:
  plain: {}
  batch_64: {batch_size: 64}
  batch_128_momentum: {batch_size: 128, momentum: 0.9}
  batch_256_momentum: {batch_size: 256, momentum: 0.9}
  he: {init: he}
  two_epochs: {max_epochs: 2, measures: [final_grad_variance]}

# Four readings of the thesis's smallest `control` network, judged by the gradient variance after one epoch.
name: first_epoch_control
base:
  model: skipinit
  width: 8
  depth: 2
  max_epochs: 1
  measures: [initial_grad_variance]
  gradient_examples: 2000
grid:
  lr: [0.001, 0.01]
groups:
  plain: {}
  biases: {bias: true}
  biases_torch_init: {bias: true, init: torch}
  biases_larger_inputs: {bias: true, input_scale: 1.24}

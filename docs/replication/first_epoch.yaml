# Four readings of the thesis's MLP, judged by the gradient variance after one epoch.
name: first_epoch
base: {model: mlp, max_epochs: 1, measures: [initial_grad_variance]}
grid:
  lr: [0.001, 0.0016, 0.003, 0.006, 0.01]
  width: [8, 12, 16]
  depth: [2, 3, 4]
groups:
  plain: {}
  biases: {bias: true}
  larger_inputs: {input_scale: 1.24}
  biases_larger_inputs: {bias: true, input_scale: 1.24}

# Three readings of the thesis's MLP, trained to the end at the lowest and the highest learning rate.
name: to_the_end
base: {model: mlp, snapshots: log}
runs:
  - {lr: 0.001, width: 8, depth: 2}  # to choose on
  - {lr: 0.01, width: 16, depth: 4}
  - {lr: 0.001, width: 16, depth: 3}  # to confirm on
  - {lr: 0.01, width: 12, depth: 2}
groups:
  plain: {}
  biases: {bias: true}
  biases_larger_inputs: {bias: true, input_scale: 1.24}

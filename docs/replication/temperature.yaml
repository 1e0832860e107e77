# SGLD's temperature, which the thesis leaves unstated, judged by the first epochs' losses. Noise begins late in epoch 2.
name: temperature
base:
  optimizer: sgld
  lr: 0.003
  width: 8
  depth: 2
  max_epochs: 20
  measures: [sotl, tse_ema, initial_grad_variance]
  gradient_examples: 1000
groups:
  ours: {}
  posterior: {temperature: 1}

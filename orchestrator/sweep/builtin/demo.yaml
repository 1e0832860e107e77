# One small study, and a taste of the thesis's six groups. On scikit-learn's 8×8 digits, so nothing is downloaded.
name: demo
base:
  dataset: digits
  milestone: 0.05
  max_epochs: 40
  crop_padding: 1
  flip: false  # a mirrored digit is another sign
  burn_in_steps: 100
  noise_draws: 12
  width: 4
  depth: 1
grid:
  lr: [0.05, 0.1]
groups:
  # Every network learns its training set by heart, so the gap varies widely with the data that it is given.
  noisy_labels:
    model: mlp
    width: 8
    momentum: 0.9
    max_epochs: 300
    grid:
      train_size: [50, 100, 200, 400]
      random_labels: [0, 0.1, 0.2, 0.3, 0.4]
      lr: [0.01, 0.02, 0.04]
    measures: [thesis, margin, path_norm, pacbayes_init, stable_rank, laplace_evidence]
    measure_at: [24, 48, final]  # earlier than this, what predicts depends on the seed
  # Two runs each show that these train and are measured. Judging them takes the `thesis` sweep.
  control: {}
  augmentation: {augment: true, milestone: 0.25}
  logit_averaging: {views: 4, milestone: 0.25}
  sgld: {optimizer: sgld, grid: {lr: [0.005, 0.01]}}
  mlp: {model: mlp}
  resnet: {model: resnet}

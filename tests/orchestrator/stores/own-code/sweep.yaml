# The first release made store/ from this sweep, and was stopped two epochs into the third run. None may be made anew.
name: own-code
base:
  dataset: own_parts.py:stripes
  model: own_parts.py:network
  optimizer: own_parts.py:descent
  batch_size: 8
  milestone: 0
  max_epochs: 4
  measures: [sotl, own_parts.py:size]
grid:
  lr: [0.01, 0.02, 0.04]

name: wine
seed: 0
cv: null
threads: 1
data:
  classes: null
  test_fraction: null
  name: wine
  path: null
  feature_maps: []
model:
  name: circuit-centric
  alpha: 0.005
  backend: null
  batch_size: null
  class_weight: null
  copies: null
  device: cpu
  diff_method: best
  epochs: 4
  features: auto
  initial_angles: null
  learning_rate: null
  n_layers: null
  optimizer: adam
  optimizer_options: null
  patience: null
  refit_bias: true
  restarts: 1
  schedule: null
  shots: null
  structure: null
  validation_fraction: null
evaluate: {}
baselines:
- majority
- logistic-regression
- rbf-svm

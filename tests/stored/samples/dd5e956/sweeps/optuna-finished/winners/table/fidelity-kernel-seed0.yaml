name: table-fidelity-kernel-seed0
seed: 0
cv: null
threads: 1
data:
  classes: null
  test_fraction: null
  path: table.csv
  target: grade
  relabel: {}
  categorical: []
  numeric: []
  ignore: []
  missing: []
  encoding: null
  delimiter: null
  decimal: null
  header_row: null
  sheet: null
model:
  name: fidelity-kernel
  C: 0.5080422546916585
  backend: null
  bandwidth: 1.0
  class_weight: null
  device: cpu
  encoding: auto
  features: standardize
  gamma_factor: 1.0
  kernel: fidelity
  n_landmarks: auto
  n_qubits: 2
  repeats: 1
  shots: null
evaluate: {}
baselines:
- majority

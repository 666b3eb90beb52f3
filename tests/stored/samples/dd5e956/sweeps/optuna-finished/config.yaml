name: optuna
seeds:
- 0
folds: 2
select_by: accuracy
data:
  table:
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
models:
  fidelity-kernel:
    name: fidelity-kernel
    search:
      C:
        low: 0.1
        high: 100
        log: true
      repeats:
      - 1
      - 2
    trials: 14
    parallel: 2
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
    shots: null
compare: []
baselines:
- majority
tune_baselines: true

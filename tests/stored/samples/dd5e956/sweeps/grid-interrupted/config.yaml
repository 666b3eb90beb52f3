name: grid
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
  dressed:
    name: dressed
    search:
      n_layers:
      - 1
      - 2
    trials: null
    parallel: 4
    alpha: 0.4
    ansatz: brick-wall
    backend: null
    batch_size: null
    class_weight: null
    copies: null
    device: cpu
    diff_method: best
    encoding: dressed
    epochs: 3
    features: standardize
    init_spread: null
    learning_rate: null
    n_measured: null
    n_qubits: 2
    optimizer: adam
    optimizer_options: null
    patience: null
    readout: z-linear
    restarts: 1
    schedule: null
    shots: null
    validation_fraction: null
    weight_shape: null
compare: []
baselines:
- majority
- logistic-regression
tune_baselines: true

# The one-parameter label-qubit model on its toy task, trained as on hardware from a start that gets every row wrong.
# Try --set model.optimizer=cobyla, spsa or qng, and --set model.shots=null for exact results.
data:
  name: angle-threshold
model:
  name: label-qubit
  learn_boundary: false
  initial_theta: 2.5
  optimizer: sgd
  diff_method: parameter-shift
  shots: 1000
# The trained model again, on the test rows.
evaluate:
  exact: {shots: null}
  10-shots: {shots: 10}
  noisy:
    backend: {depolarizing: 0.02, amplitude_damping: 0.05, readout_error: 0.03}
baselines: [majority, logistic-regression]

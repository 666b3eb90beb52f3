# All ten digits of MNIST. The 784 pixels are the amplitudes of 10 qubits, and four qubits' outcomes are the classes.
# Outside the circuit, only a scale and a bias for each class are trained.
# The images are downloaded from OpenML once. For a local copy, add: --set data.path=mnist.npz
data:
  name: mnist
model:
  name: variational
  encoding: amplitude
  features: raw
  ansatz: strongly-entangling
  readout: log-probs
  n_layers: 100
  init_spread: 1.0
  alpha: 0
  learning_rate: 0.04
  batch_size: 128
  epochs: 12
  validation_fraction: 0.05
  backend: fused
baselines: [majority, logistic-regression]

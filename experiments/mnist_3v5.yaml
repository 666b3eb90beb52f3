# MNIST's threes against its fives: the 784 pixels are the amplitudes of 10 qubits.
# The images are downloaded from OpenML once. For a local copy, add: --set data.path=mnist.npz
data:
  name: mnist
  classes: [3, 5]
model:
  name: circuit-centric
  features: raw
  n_layers: 16
  epochs: 10
baselines: [majority, logistic-regression]

# Does entanglement help? Run it with `qmlc sweep entanglement`.
#
# The two models have the same qubits, rotations, starting angles, training and search. They differ only in
# the CZ gates of the brick wall, which the separable ansatz leaves out.
seeds: 10
folds: 3
data: [half-moons, iris, wine, breast-cancer, penguins]
models:
  entangled: &circuit
    name: reuploading
    ansatz: brick-wall
    n_qubits: 4
    search:
      n_layers: [2, 4]
  separable:
    <<: *circuit
    ansatz: separable
compare:
  - [entangled, separable]

# Generated half-moons, with the 8-gate structure of the Q# sample.
data:
  name: half-moons
  # [x, y] becomes [x, y, xy, 1], which fills two qubits. The Q# sample has 0 in place of the constant.
  feature_maps:
    - product_kernel
    - {name: pad_tail, constants: [1.0]}
model:
  name: circuit-centric
  structure:
    # [target, controls, axis, parameter index]
    - [0, [], X, 4]
    - [0, [], Z, 5]
    - [1, [], X, 6]
    - [1, [], Z, 7]
    - [0, [1], X, 0]
    - [1, [0], X, 1]
    - [1, [], Z, 2]
    - [1, [], X, 3]
  restarts: 4

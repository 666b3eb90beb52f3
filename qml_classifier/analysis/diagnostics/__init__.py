"""What a circuit can express and how well it can train, computed in batches on the engine.

A diagnostic's subject is a fitted estimator or pipeline, one of this library's modules, a `QuantumLayer`, a
`QuantumKernel`, or a part that is not in a model yet. It always runs exactly and on this machine, whatever
back end, noise or shots the subject has. Its result has `plot()`, and prints as a sentence.

These keywords recur:

- `X`: raw rows to draw the inputs from. By default a fitted model's features are uniform within their
  training range, and other inputs are standard normal.
- `samples` and `seed`: how many draws, and from where. No global generator is used.
- `backend`: `"lightning.qubit"` or `"fused"`.
- `design`: for an ansatz by name or as a function, `n_qubits`, `n_layers`, `weight_shape`, `encoding`,
  `n_features`, `readout` and `n_measured`, as for `VariationalModel`. By default it has no encoding, and
  Z of its first qubit is measured.
"""

from qml_classifier.analysis.diagnostics.alignment import kernel_alignment
from qml_classifier.analysis.diagnostics.dimension import effective_dimension
from qml_classifier.analysis.diagnostics.fourier import fourier_spectrum
from qml_classifier.analysis.diagnostics.gradients import gradient_variance
from qml_classifier.analysis.diagnostics.size import circuit_size
from qml_classifier.analysis.diagnostics.slips import design_slips
from qml_classifier.analysis.diagnostics.states import entanglement, expressibility

__all__ = [
    "circuit_size",
    "design_slips",
    "effective_dimension",
    "entanglement",
    "expressibility",
    "fourier_spectrum",
    "gradient_variance",
    "kernel_alignment",
]

"""An encoding, an ansatz and a readout, joined into one quantum function."""

from collections.abc import Callable
from typing import Any

from qml_classifier.circuits.ansatzes import named_ansatz
from qml_classifier.circuits.encodings import as_encoding
from qml_classifier.circuits.readouts import as_readout


def measured_wires(ansatz: Any, n_qubits: int, n_measured: int) -> list[int]:
    """The first wires or, if the ansatz pools, the ones that it keeps longest."""
    wires, named = list(range(n_qubits)), named_ansatz(ansatz)
    if named and named.pools:
        wires[1:] = sorted(wires[1:], key=lambda wire: wire & -wire, reverse=True)  # By the lowest set bit.
    return wires[:n_measured]


def variational_circuit(
    encoding: Any, ansatz: Any, readout: Any, n_qubits: int, n_measured: int
) -> Callable[..., Any]:
    """The quantum function `(inputs, weights)` for one row.

    With re-uploading, `inputs` holds the angles of each layer's upload in turn, and an ansatz that is a
    function is called after each upload, with that layer's `weights[index : index + 1]`.
    """
    encoder, named, wires = as_encoding(encoding), named_ansatz(ansatz), list(range(n_qubits))
    measure, measured = as_readout(readout).measure, measured_wires(ansatz, n_qubits, n_measured)

    def layers(weights: Any, first: int) -> None:
        if named is None:
            try:
                ansatz(weights, wires)
            except (IndexError, RuntimeError, TypeError, ValueError) as error:
                error.add_note(
                    f"The ansatz was called as `ansatz(weights, wires)`, with {n_qubits} wires and weights of "
                    f"shape {tuple(weights.shape)}. `weight_shape` sets another shape."
                )
                raise
        else:
            for index, layer in enumerate(weights, first):
                named.layer(layer, wires, index)

    def circuit(inputs: Any, weights: Any) -> Any:
        if encoder.reuploads:
            for index, angles in enumerate(inputs.reshape(len(weights), -1)):
                encoder.gates(angles, wires)
                layers(weights[index : index + 1], index)
        else:
            encoder.gates(inputs, wires)
            layers(weights, 0)
        return measure(measured)

    return circuit

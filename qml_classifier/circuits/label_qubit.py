"""The quantum function of the label-qubit classifier."""

from typing import Any

import pennylane as qml


def apply_label_qubit(inputs: Any, theta: Any, couplings: Any = None) -> None:
    r"""Queue the gates: $R_Y(x_k)$ on data wire $k$, a gate from there to the label, and $R_Y(\theta)$ on it.

    The label is on the wire after the last data wire. Each data wire flips it with a CNOT or, given
    `couplings`, turns it with a controlled $R_Y(\phi_k)$.

    Args:
        inputs: One row of angles in radians, shape `(n_features,)`.
        theta: The label qubit's angle, a scalar.
        couplings: The angles $\phi_k$, shape `(n_features,)`.
    """
    label = qml.math.shape(inputs)[-1]
    for wire in range(label):
        qml.RY(inputs[..., wire], wires=wire)
    for wire in range(label):
        if couplings is None:
            qml.CNOT([wire, label])
        else:
            qml.CRY(couplings[wire], [wire, label])
    qml.RY(theta, wires=label)


def label_qubit(inputs: Any, theta: Any, couplings: Any = None) -> Any:
    r"""$\langle Z \rangle$ of the label qubit after `apply_label_qubit`, so that $P(1) = (1 - Z) / 2$.

    With one feature and a CNOT it is $\cos x \cos\theta$. With couplings it is the real part of
    $e^{i\theta} \prod_k (\cos^2(x_k / 2) + e^{i\phi_k} \sin^2(x_k / 2))$.
    """
    apply_label_qubit(inputs, theta, couplings)
    return qml.expval(qml.Z(qml.math.shape(inputs)[-1]))

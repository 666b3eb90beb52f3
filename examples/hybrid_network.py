"""Train Linear -> QuantumLayer -> Linear on the wine data. Gradients flow through the circuit."""

import pennylane as qml
import torch
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch import nn

import qml_classifier as qc

N_QUBITS, N_LAYERS = 4, 2


@qml.qnode(qml.device("default.qubit", wires=N_QUBITS))
def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, wires=range(N_QUBITS), rotation="Y")
    qml.StronglyEntanglingLayers(weights, wires=range(N_QUBITS))
    return [qml.expval(qml.Z(wire)) for wire in range(N_QUBITS)]


torch.manual_seed(0)
X, y = qc.load_dataset("wine")
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
scaler = StandardScaler().fit(X_train)
X_train, X_test = (torch.tensor(scaler.transform(rows), dtype=torch.float32) for rows in (X_train, X_test))

model = nn.Sequential(
    nn.Linear(13, N_QUBITS),
    nn.Tanh(),  # Keeps the angles from wrapping around.
    qc.QuantumLayer(circuit, {"weights": (N_LAYERS, N_QUBITS, 3)}),
    nn.Linear(N_QUBITS, 3),
)
qc.train(model, nn.CrossEntropyLoss(), X_train, y_train, qc.TrainingOptions(epochs=30, verbose=True))

with torch.no_grad():
    accuracy = (model(X_test).argmax(dim=1).numpy() == y_test).mean()
print(f"test accuracy {accuracy:.1%}")

"""Train a small convolutional network with a quantum head on 8x8 digits, on a GPU if there is one."""

import pennylane as qml
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import qml_classifier as qc

N_QUBITS, N_LAYERS, EPOCHS, BATCH_SIZE = 8, 2, 15, 64
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@qml.qnode(qml.device("default.qubit", wires=N_QUBITS))
def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, wires=range(N_QUBITS), rotation="Y")
    qml.StronglyEntanglingLayers(weights, wires=range(N_QUBITS), imprimitive=qml.CZ)
    return [qml.expval(qml.Z(wire)) for wire in range(N_QUBITS)]


torch.manual_seed(0)
digits = load_digits()
parts = train_test_split(digits.images[:, None] / 16, digits.target, stratify=digits.target, random_state=0)
X_train, X_test = (torch.tensor(images, dtype=torch.float32, device=device) for images in parts[:2])
y_train, y_test = (torch.tensor(labels, device=device) for labels in parts[2:])

head = qc.QuantumLayer(circuit, {"weights": (N_LAYERS, N_QUBITS, 3)}, backend="fused")
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(32 * 2 * 2, N_QUBITS),
    nn.BatchNorm1d(N_QUBITS),  # Keeps the angles near one radian.
    head,
    nn.Linear(N_QUBITS, 10),
).to(device)

optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for epoch in range(1, EPOCHS + 1):
    losses = []
    for batch in torch.randperm(len(X_train), device=device).tensor_split(len(X_train) // BATCH_SIZE):
        loss = nn.functional.cross_entropy(model(X_train[batch]), y_train[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    print(f"epoch {epoch:2}  loss {torch.stack(losses).mean():.3f}")

with torch.no_grad():
    accuracy = (model.eval()(X_test).argmax(dim=1) == y_test).float().mean()
print(head.explain())
print(f"test accuracy {accuracy:.1%} on {device}")

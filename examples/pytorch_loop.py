"""Train a circuit-centric model on half-moons with a plain PyTorch loop."""

import torch
from sklearn.model_selection import train_test_split

import qml_classifier as qc

torch.manual_seed(0)
X, y = qc.load_dataset("half-moons")
X = qc.tensor_copies(qc.pad_tail(X), copies=2)  # Two copies of [x, y, 1, 0]: 4 qubits.
X_train, X_test, y_train, y_test = map(torch.tensor, train_test_split(X, y, stratify=y, random_state=0))

model = qc.SequentialModel(qc.layered_structure(n_qubits=4, n_layers=4))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

for epoch in range(1, 201):
    optimizer.zero_grad()
    logits = 30 * model.margin(X_train)  # The margin is p + bias - 0.5.
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, y_train.double())
    loss.backward()
    optimizer.step()
    if epoch % 40 == 0:
        print(f"epoch {epoch:3}  loss {loss.item():.4f}")

model.fit_bias(X_train, y_train)
accuracy = model.validate(X_test, y_test).accuracy
print(f"test accuracy {accuracy:.1%}")

"""Train one hybrid network on several processes, each of which simulates its share of every batch.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py

Plain `python` runs it in one process. The batches are the same either way, and so is the result, up to rounding.
"""

import os
import time

import pennylane as qml
import torch
from sklearn.model_selection import train_test_split
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

import qml_classifier as qc

N_QUBITS, N_LAYERS, EPOCHS, BATCH_SIZE = 8, 2, 5, 128


@qml.qnode(qml.device("default.qubit", wires=N_QUBITS))
def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, wires=range(N_QUBITS), rotation="Y")
    for layer in weights:
        for wire in range(N_QUBITS):
            qml.Rot(*layer[wire], wires=wire)
        for wire in range(N_QUBITS - 1):
            qml.CZ([wire, wire + 1])
    return [qml.expval(qml.Z(wire)) for wire in range(N_QUBITS)]


X, y = qc.load_dataset("digits")
X_train, X_test, y_train, y_test = map(
    torch.tensor, train_test_split(X / X.max() - 0.5, y, stratify=y, random_state=0)
)
torch.manual_seed(0)
model = network = nn.Sequential(
    nn.Linear(X.shape[1], N_QUBITS),
    qc.QuantumLayer(circuit, {"weights": (N_LAYERS, N_QUBITS, 3)}),
    nn.Linear(N_QUBITS, 10),
).double()

rank, n_processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))  # Set by torchrun.
if n_processes > 1:
    distributed.init_process_group("gloo")
    network = DistributedDataParallel(model)

optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
shuffling = torch.Generator().manual_seed(0)  # The same in every process.
torch.manual_seed(1 + rank)  # Shots and dropout, if you add them, should differ between processes.
start = time.perf_counter()
for epoch in range(1, EPOCHS + 1):
    total = torch.zeros(())
    for batch in torch.randperm(len(X_train), generator=shuffling).tensor_split(len(X_train) // BATCH_SIZE):
        share = batch[rank::n_processes]
        loss = nn.functional.cross_entropy(network(X_train[share]), y_train[share], reduction="sum")
        optimizer.zero_grad()
        # The processes' gradients are averaged, so this gives the batch's mean even if the shares differ in size.
        (loss * n_processes / len(batch)).backward()
        optimizer.step()
        total += loss.item()
    if n_processes > 1:
        distributed.all_reduce(total)
    if rank == 0:
        print(f"epoch {epoch}  loss {total / len(X_train):.4f}")

if n_processes > 1:
    distributed.destroy_process_group()
if rank == 0:
    with torch.no_grad():
        accuracy = (model(X_test).argmax(dim=1) == y_test).double().mean().item()
    print(f"test accuracy {accuracy:.1%} after {time.perf_counter() - start:.1f} s")

"""`python -m tests.runs.ddp_worker FOLDER` saves the gradients that each of two processes ends up with."""

import os
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path

import pennylane as qml
import torch
from torch import distributed, multiprocessing, nn
from torch.nn.parallel import DistributedDataParallel

import qml_classifier as qc

BACKENDS = ("lightning.qubit", "fused")
SHAPES = {"weights": (2, 2, 3), "unseen": (2,), "unread": (2,)}


@qml.qnode(qml.device("default.qubit", wires=3))
def circuit(inputs, weights, unseen, unread):
    """No measurement sees the weight `unseen`, and no gate reads `unread`."""
    qml.AngleEmbedding(inputs, wires=range(2), rotation="Y")
    qml.StronglyEntanglingLayers(weights, wires=range(2))
    qml.RX(unseen[0] * unseen[1], 2)
    return [qml.expval(qml.Z(wire)) for wire in range(2)]


@qml.qnode(qml.device("default.qubit", wires=2))
def blind(inputs, weights):
    """None of its weights can affect the output."""
    qml.RY(inputs[0], 0)
    qml.RX(weights[0], 1)
    return qml.expval(qml.Z(0))


def hybrid(backend, layer=qc.QuantumLayer, **options):
    options |= {"backend": backend} if backend else {}
    return nn.Sequential(nn.Linear(4, 2), layer(circuit, SHAPES, **options), nn.Linear(2, 1))


MODELS = {
    "hybrid": hybrid,
    "parameter-shift": partial(hybrid, diff_method="parameter-shift"),
    "blind": lambda backend: qc.QuantumLayer(blind, {"weights": (2,)}, backend=backend),
    "variational": lambda backend: qc.VariationalModel(4, 3, n_qubits=2, n_layers=1, backend=backend),
    "label-qubit": lambda backend: qc.LabelQubitModel(4, learn_boundary=True, backend=backend),
    "sequential": lambda backend: qc.SequentialModel(qc.layered_structure(2, 1), backend=backend),
    "quanvolution": lambda backend: nn.Sequential(
        nn.Unflatten(1, (1, 2, 2)), qc.Quanvolution(1, 2, n_layers=1, backend=backend)
    ),
}
CASES = [(name, backend) for name in MODELS for backend in BACKENDS]


def build(name, backend, seed=0):
    torch.manual_seed(seed)
    return MODELS[name](backend).double()


def gradients(model, rows=slice(None)):
    """Those of two steps of descent, since a weight that got no gradient stops only the second one."""
    batches = torch.rand(2, 6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    found = []
    for x in batches[:, rows]:
        model.zero_grad()
        (model(x) - 0.3).square().mean().backward()
        found.append([torch.zeros_like(p) if p.grad is None else p.grad.clone() for p in model.parameters()])
        with torch.no_grad():
            for weight, gradient in zip(model.parameters(), found[-1], strict=True):
                weight -= 0.1 * gradient
    return found


def work(rank, folder):
    distributed.init_process_group(
        "gloo", (folder / "store").as_uri(), timedelta(seconds=120), world_size=2, rank=rank
    )
    found = {}
    for name, backend in CASES:
        # Each process starts from its own weights, and gets those of the first.
        model = build(name, backend, seed=rank)
        network = DistributedDataParallel(model, find_unused_parameters=name == "sequential")
        found[name, backend] = gradients(network, slice(rank, None, 2))
    torch.save(found, folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    # Forking saves each process the seconds that the imports take.
    multiprocessing.start_processes(work, (Path(sys.argv[1]),), nprocs=2, start_method="fork")

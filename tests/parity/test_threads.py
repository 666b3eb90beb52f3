"""Fits and device jobs in several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from tests.parity.reference import ROWS, build_layer, rotate_and_measure

X = np.random.default_rng(0).normal(size=(16, 2))
SHORT = {"epochs": 2, "batch_size": 8}
MODELS = {
    "variational": lambda: qc.VariationalClassifier(n_qubits=2, n_layers=1, shots=50, restarts=2, **SHORT),
    "fused": lambda: qc.VariationalClassifier(n_qubits=2, n_layers=1, shots=50, backend="fused", **SHORT),
    "spsa": lambda: qc.CircuitCentricClassifier(copies=1, n_layers=1, optimizer="spsa", shots=50, **SHORT),
    "noise": lambda: qc.LabelQubitClassifier(backend=qc.Noise(0.01), shots=50, epochs=1),
    "kernel": lambda: qc.QuantumKernelClassifier(n_qubits=2, shots=50),
    "naive-bayes": lambda: qc.QuantumNaiveBayes(shots=50),
}


@pytest.mark.parametrize("name", MODELS)
def test_eight_seeded_fits_in_threads_equal_the_fits_in_turn(name):
    def fit(seed):
        row_count = 2 if name == "noise" else len(X)
        rows, labels = X[:row_count], np.arange(row_count) % 2
        return MODELS[name]().set_params(random_state=seed).fit(rows, labels).predict_proba(rows).tolist()

    global_state = torch.get_rng_state()
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(fit, range(8), timeout=300))
    assert actual == list(map(fit, range(8)))
    assert actual[0] != actual[1]
    assert torch.equal(torch.get_rng_state(), global_state)


def test_a_device_job_blocks_no_other_thread():
    both_running = threading.Barrier(2, timeout=60)

    class Waiting(qml.devices.DefaultQubit):
        def execute(self, circuits, execution_config=None):
            both_running.wait()
            return super().execute(circuits, execution_config)

    with ThreadPoolExecutor(2) as pool:
        for outputs in pool.map(
            lambda _: build_layer(qml.QNode(rotate_and_measure, Waiting()))(ROWS), range(2)
        ):
            assert_close(outputs, (ROWS[:, 0] + 0.5).cos())


def test_an_operator_of_another_thread_stays_out_of_the_tape():
    def build_operators():
        qml.X(0)
        qml.Hamiltonian([1.0], [qml.X(0)]).simplify()  # PennyLane decorates this with `stop_recording`.

    build_layer(rotate_and_measure)
    with ThreadPoolExecutor(1) as pool, qml.queuing.AnnotatedQueue() as queue:
        pool.submit(build_operators).result()
        with qml.QueuingManager.stop_recording():
            qml.Y(0)
        qml.Z(0)
    assert queue.queue == [qml.Z(0)]

"""What the fused back end promises beyond the shared contract: layouts, threads, processes, compiling."""

import json
import os
import subprocess
import sys

import joblib
import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from qml_classifier.engine.fused import planner, simulator, steps, trees
from tests.engine.oracle import assert_matches, build
from tests.engine.test_random_circuits import ANGLES, N_FEATURES, N_WEIGHTS, circuits, measurements

ONE_WIRE = [qml.RX, qml.RY, qml.RZ, qml.Rot, qml.H, qml.SX]
ENTANGLERS = [
    *(qml.CNOT, qml.CNOT, qml.CZ, qml.CZ, qml.CRZ, qml.CRX, qml.ControlledPhaseShift),
    *(qml.IsingZZ, qml.IsingXX, qml.Toffoli, qml.CCZ),
]


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def layered(inputs, w):
    wires = range(w.shape[1])
    qml.AngleEmbedding(inputs * w[0, :, 0], wires)
    qml.StronglyEntanglingLayers(w, wires)
    return [qml.expval(qml.Z(wire)) for wire in wires]


def step(n_wires=6, n_rows=100, backend="fused"):
    random = np.random.default_rng(0)
    layer = build(layered, {"w": random.normal(size=(2, n_wires, 3))}, dtype=torch.float32, backend=backend)
    x = torch.tensor(random.normal(size=(n_rows, n_wires)), dtype=torch.float32, requires_grad=True)
    for _ in range(2):  # The first step is always serial.
        outputs = layer(x)
        gradients = torch.autograd.grad(outputs.square().mean(), (x, layer.w))
    return outputs.detach(), *gradients


@st.composite
def layered_circuits(draw):
    """Whole layers of one gate, which the kernel takes apart into triples and trees of phases."""
    n_wires = draw(st.integers(5, 7))
    gates = st.sampled_from([*ONE_WIRE, *ONE_WIRE, *ONE_WIRE, *ENTANGLERS])
    layers = draw(st.lists(st.tuples(gates, st.permutations(range(n_wires))), min_size=3, max_size=7))
    ends = draw(st.lists(measurements(n_wires), min_size=1, max_size=2))
    seed = draw(st.integers(0, 99))

    def circuit(inputs, w):
        random = np.random.default_rng(seed)
        for wire in range(random.integers(2), n_wires):
            qml.Rot(0.3 + wire, 0.9 + wire, 0.2, wire)
        qml.CNOT([1, 0])
        for gate, order in layers:
            for start in range(random.integers(2), n_wires):
                picks = random.integers([len(ANGLES), N_FEATURES, N_WEIGHTS], size=(gate.num_params, 3))
                angles = [ANGLES[kind](inputs[i], w[k]) for kind, i, k in picks]
                gate(*angles, wires=[order[(start + k) % n_wires] for k in range(gate.num_wires)])
        return [*(qml.expval(qml.Z(wire)) for wire in range(n_wires)), *(end() for end in ends)]

    return circuit


@pytest.mark.parametrize(
    "family", [circuits(widths=st.integers(4, 7)), layered_circuits()], ids=["any", "layers"]
)
@settings(max_examples=70)
@given(
    data=st.data(),
    n_rows=st.sampled_from([1, 2, 3, 9]),
    pair_cost=st.sampled_from([0, 160, 1000]),
    local_bits=st.integers(1, 7),
    leaves=st.sampled_from([3, 16]),
    dtype=st.sampled_from([torch.float64, torch.float32]),
)
def test_random_circuits_in_many_small_passes(family, data, n_rows, local_bits, pair_cost, leaves, dtype):
    """Shrinking every size makes a small circuit take the paths of a wide one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "LOCAL_BITS", local_bits)
        patch.setattr(planner, "_ONE_BLOCK_BITS", local_bits)
        patch.setattr(simulator, "_MIN_BITS", 1)
        patch.setattr(steps, "_PAIR_COST", pair_cost)
        patch.setattr(steps, "_FEWEST_WIRES_TO_GROUP", 2)
        patch.setattr(trees, "_MOST_LEAVES", [leaves])
        patch.setattr(trees, "_NODE_COST", 0)
        patch.setattr(simulator, "_WORK_PER_THREAD", 1)
        patch.setattr(simulator, "usable_threads", lambda: 3)
        layer = build(data.draw(family), {"w": torch.randn(N_WEIGHTS)}, dtype=dtype, backend="fused")
        assert_matches(layer, torch.randn(n_rows, N_FEATURES, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("gate", [qml.RX, qml.RY])
def test_half_turns_have_no_infinite_tangent(gate, dtype):
    def circuit(inputs, w):
        qml.BasicEntanglerLayers(w[:1], range(6), rotation=qml.RY)
        for wire in range(6):
            gate(inputs[wire], wire)
            gate(inputs[wire], wire)
        qml.CNOT([0, 5])
        qml.BasicEntanglerLayers(w[1:], range(6), rotation=gate)
        return [qml.expval(qml.Z(wire)) for wire in range(6)]

    weights = torch.cat([torch.randn(1, 6), torch.full((1, 6), torch.pi), torch.randn(1, 6)])
    layer = build(circuit, {"w": weights}, dtype=dtype, backend="fused")
    assert_matches(layer, torch.pi / 2 * torch.randint(-3, 4, (9, 6)).to(dtype))


@pytest.mark.parametrize(("n_wires", "n_rows"), [(6, 500), (16, 1)])
def test_threads_change_only_rounding_and_runs_repeat_exactly(threads, n_wires, n_rows):
    threads(1)
    serial = step(n_wires, n_rows)
    threads(2)
    assert_close(step(n_wires, n_rows), serial, atol=1e-5, rtol=1e-4)
    assert_close(step(n_wires, n_rows), step(n_wires, n_rows), atol=0, rtol=0)
    assert torch.get_num_threads() == 2


class Steps(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        torch.set_num_threads(1)
        return step()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_in_worker_processes(threads):
    threads(2)
    want = step()
    (forked,) = torch.utils.data.DataLoader(Steps(), batch_size=None, num_workers=1)
    (spawned,) = joblib.Parallel(n_jobs=2)([joblib.delayed(step)()])
    assert_close([tuple(forked), spawned], [want, want], atol=1e-5, rtol=1e-4)


def test_a_generic_cpu_compiles_once_and_says_so(tmp_path):
    code = "import json; from tests.engine.test_fused import step; print(json.dumps(step()[2].tolist()))"
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert first.stderr.count("Compiling the fused back end") == 1
    assert second.stderr == ""
    assert_close(
        torch.tensor(json.loads(second.stdout)), step(backend="lightning.qubit")[2], atol=1e-5, rtol=1e-4
    )

"""Generated quantum functions, with transforms, devices, mid-circuit measurements and state that changes."""

import types

import numpy as np
import pennylane as qml
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.engine.oracle import BACKENDS
from tests.engine.test_random_circuits import N_FEATURES, N_WEIGHTS, gates, measurements
from tests.parity.reference import assert_equals_qnode, build_layer

WIRE_COUNT = 3


@qml.transform
def average_with_flipped(tape):
    flipped = tape.copy(operations=[qml.X(0), *tape.operations])

    def average(results):
        if len(tape.measurements) == 1:
            return 0.25 * results[0] + 0.75 * results[1]
        return tuple(0.25 * first + 0.75 * second for first, second in zip(*results, strict=True))

    return [tape, flipped], average


TRANSFORMS = [
    lambda qnode: qnode,
    qml.transforms.cancel_inverses,
    qml.transforms.commute_controlled,
    qml.transforms.merge_rotations,
    lambda qnode: qml.noise.insert(qnode, qml.RX, 0.25, position="end"),
    average_with_flipped,
]
DEVICES = {
    "stock": lambda: qml.device("default.qubit"),
    "transformed": lambda: qml.noise.insert(qml.device("default.qubit"), qml.RY, 0.25, position="end"),
    "mixed": lambda: qml.device("default.mixed"),
}
# How the function reads its state: under guards, through an object that none covers, or behind a branch on a value.
READERS = [
    lambda state, inputs: state.shift,
    lambda state, inputs: state.opaque[0] / 8,
    lambda state, inputs: state.shift if inputs[0] > 0 else -state.shift,
]


@st.composite
def mid_circuit_measurements(draw):
    measured, target = draw(st.permutations(range(WIRE_COUNT)))[:2]
    reset, postselect = draw(st.booleans()), draw(st.sampled_from([None, None, 0, 1]))

    def apply(inputs, w):
        qml.RY(1.0 + 0.25 * torch.sin(inputs[1]), measured)
        qml.cond(qml.measure(measured, reset=reset, postselect=postselect), qml.RY, qml.RX)(
            w[0] * inputs[2], target
        )

    return apply


@settings(max_examples=100, phases=[Phase.generate])
@given(
    body=st.lists(gates(WIRE_COUNT), min_size=1, max_size=4),
    middle=st.none() | mid_circuit_measurements(),
    ends=st.lists(measurements(WIRE_COUNT), min_size=1, max_size=2),
    transform=st.sampled_from(TRANSFORMS),
    device=st.sampled_from(["stock", "stock", "stock", "transformed", "mixed"]),
    read=st.sampled_from(READERS),
    backend=st.sampled_from([*BACKENDS, None]),
    diff_method=st.sampled_from(["best", "parameter-shift"]),
)
def test_a_generated_function_matches_default_qubit(
    body, middle, ends, transform, device, read, backend, diff_method
):
    state = types.SimpleNamespace(shift=0.5, opaque=bytearray([4]), body=list(body))

    def circuit(inputs, w):
        for wire in range(WIRE_COUNT):
            qml.Rot(0.25 + wire, 0.875 + wire, read(state, inputs), wire)
        for gate in filter(None, [middle, *state.body]):
            gate(inputs, w)
        return [end() for end in ends]

    weights = np.random.default_rng(len(body)).uniform(-3, 3, N_WEIGHTS)
    options = {"backend": backend if device == "stock" else None, "diff_method": diff_method}
    layer = build_layer(transform(qml.QNode(circuit, DEVICES[device]())), weights, **options)
    oracle_transform = (
        TRANSFORMS[0] if transform is qml.transforms.merge_rotations else transform
    )  # It fails on floats.
    oracle = oracle_transform(qml.QNode(circuit, DEVICES["stock" if device == "mixed" else device]()))
    rows = torch.randn(2, N_FEATURES, dtype=torch.float64, generator=torch.Generator().manual_seed(len(ends)))
    assert_equals_qnode(layer, rows, oracle, tolerance=1e-5)
    state.shift, state.opaque[0] = -1.25, 11
    state.body.reverse()
    assert_equals_qnode(layer, rows, oracle, tolerance=1e-5)

"""After any change to what the quantum function reads, the layer runs the new circuit."""

import collections
import dataclasses
import enum
import functools
import itertools
import logging
import os
import random
import sys
import time
import types

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close

import qml_classifier as qc
from benchmarks.simulators._pennylane import quantum_function
from benchmarks.workloads import WORKLOADS
from tests.engine.oracle import BACKENDS
from tests.parity.reference import ROWS, assert_equals_qnode, build_layer, rotate_and_measure

CASES = {}
GLOBAL_SHIFT = 0.0


def register_case(function):
    """A case returns the gates that read some state, the change to that state, and whether guards cover it."""
    CASES[function.__name__] = function
    return function


def read_shift(config):
    return config.shift


def rotate_by(read):
    return lambda inputs: qml.RY(read(), 0)


def assign(owner, name, value=0.3):
    return lambda: setattr(owner, name, value)


@dataclasses.dataclass
class Config:
    shift: float = 0.0


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenConfig:
    shift: float = 0.0


for _name, _create in {
    "namespace": lambda: types.SimpleNamespace(shift=0.0),
    "dataclass": Config,
    "frozen_slots": FrozenConfig,
}.items():

    def pass_to_helper(create=_create):
        config = create()
        return rotate_by(lambda: read_shift(config)), lambda: object.__setattr__(config, "shift", 0.3), True

    CASES[f"{_name}_passed_to_a_helper"] = pass_to_helper


@register_case
def global_variable():
    globals()["GLOBAL_SHIFT"] = 0.0
    return rotate_by(lambda: GLOBAL_SHIFT), lambda: globals().update(GLOBAL_SHIFT=0.3), True


@register_case
def closure_variable():
    shift = 0.0

    def change():
        nonlocal shift
        shift = 0.3

    return rotate_by(lambda: shift), change, True


@register_case
def module_attribute():
    settings = types.ModuleType("settings")
    settings.shift = 0.0
    return rotate_by(lambda: settings.shift), assign(settings, "shift"), True


@register_case
def module_imported_in_the_function():
    settings = sys.modules["parity_settings"] = types.ModuleType("parity_settings")
    settings.shift = 0.0

    def read():
        from parity_settings import shift

        return shift

    return rotate_by(read), assign(settings, "shift"), True


@register_case
def nested_containers():
    state = {"layers": [{"shift": 0.0}]}
    return rotate_by(lambda: state["layers"][0]["shift"]), lambda: state["layers"][0].update(shift=0.3), True


@register_case
def list_that_grows():
    shifts = []
    return rotate_by(lambda: 0.3 * len(shifts)), lambda: shifts.append(None), True


@register_case
def deque_and_set():
    queue, members = collections.deque([0.0]), {1}
    return rotate_by(lambda: queue[0] + len(members)), lambda: (queue.appendleft(0.3), members.add(2)), True


@register_case
def dictionary_order():
    shifts = {"a": 0.0, "b": 0.3}
    return rotate_by(lambda: next(iter(shifts.values()))), lambda: shifts.update(a=shifts.pop("a")), True


@register_case
def computed_attribute_name():
    config = types.SimpleNamespace(shift_1=0.0)
    return rotate_by(lambda: getattr(config, f"shift_{len('a')}")), assign(config, "shift_1"), True


@register_case
def attribute_that_appears():
    config = types.SimpleNamespace()
    return rotate_by(lambda: getattr(config, "shift", 0.0)), assign(config, "shift"), True


@register_case
def attribute_that_appears_on_a_module():
    module = nn.Module()
    return rotate_by(lambda: getattr(module, "_shift", 0.0)), assign(module, "_shift"), True


@register_case
def class_attribute():
    class Settings:
        shift = 0.0

    instance = Settings()
    return rotate_by(lambda: instance.shift), assign(Settings, "shift"), True


@register_case
def class_attribute_hidden_by_the_instance():
    class Settings:
        shift = 0.0

    instance = Settings()
    return rotate_by(lambda: instance.shift), assign(instance, "shift"), True


@register_case
def base_class_attribute_hidden_by_a_subclass():
    class Base:
        shift = 0.0

    class Derived(Base):
        pass

    instance = Derived()
    return rotate_by(lambda: instance.shift), assign(Derived, "shift"), True


@register_case
def property_and_super():
    class Base:
        def __init__(self):
            self._shift = 0.0

        @property
        def shift(self):
            return self._shift

        def apply(self, inputs):
            qml.RY(self.shift, 0)

    class Derived(Base):
        def apply(self, inputs):
            super().apply(inputs)

    instance = Derived()
    return instance.apply, assign(instance, "_shift"), True


@register_case
def replaced_method():
    class Gates:
        def apply(self):
            qml.RY(0.1, 0)

    gates = Gates()
    return lambda inputs: gates.apply(), assign(Gates, "apply", lambda self: qml.RY(0.3, 0)), True


@register_case
def dynamic_getattr():
    class Settings:
        def __init__(self):
            self.values = {"shift": 0.0}

        def __getattr__(self, name):
            return self.values[name]

    settings = Settings()
    return rotate_by(lambda: settings.shift), lambda: settings.values.update(shift=0.3), True


@register_case
def function_attribute_and_default():
    def read(offsets=[0.0]):  # noqa: B006
        return read.shift + offsets[0]

    read.shift = 0.0
    return rotate_by(read), lambda: (setattr(read, "shift", 0.1), read.__defaults__[0].insert(0, 0.2)), True


@register_case
def partial_argument():
    config = Config()
    return rotate_by(functools.partial(read_shift, config=config)), assign(config, "shift"), True


@register_case
def enum_member():
    axes = enum.Enum("Axis", {"X": qml.RX, "Y": qml.RY})
    config = types.SimpleNamespace(axis=axes.X)
    return lambda inputs: config.axis.value(0.7, 0), assign(config, "axis", axes.Y), True


@register_case
def adjoint_of_a_function():
    config = Config()
    inverse = qml.adjoint(lambda: qml.RY(config.shift, 0))
    return lambda inputs: inverse(), assign(config, "shift"), True


@register_case
def decomposition_of_a_custom_gate():
    config = Config()

    class Shifted(qml.operation.Operation):
        @staticmethod
        def compute_decomposition(angle, wires):
            return [qml.RY(angle + config.shift, wires)]

    return lambda inputs: Shifted(inputs[0], 0), assign(config, "shift"), True


@register_case
def operator_built_outside():
    angles = np.zeros(1)
    embedding = qml.AngleEmbedding(angles, [0], rotation="Y")
    return lambda inputs: qml.apply(embedding), lambda: angles.fill(0.3), True


@register_case
def array_in_place():
    shifts = np.zeros(100_000)
    return rotate_by(lambda: shifts[-1]), lambda: shifts.fill(0.3), True


for _size, _name in itertools.product((1, 50_000), ("add_", "assignment", "numpy")):

    def edit_through_data(size=_size, name=_name):
        shifts = torch.zeros(size, dtype=torch.float64)
        edits = {
            "add_": lambda: shifts.data.add_(0.3),
            "assignment": assign(shifts, "data", shifts + 0.3),
            "numpy": lambda: shifts.numpy().fill(0.3),
        }
        return rotate_by(lambda: shifts[-1]), edits[name], True

    CASES[f"tensor_data_{_name}_{_size}"] = edit_through_data


class Preprocessed(nn.Module):
    def __init__(self, *modules):
        super().__init__()
        self.pre = nn.Sequential(*modules).double().requires_grad_(False)

    def apply_gates(self, inputs):
        qml.RY(self.pre(inputs + 1)[0], 0)


@register_case
def replaced_submodule():
    model = Preprocessed(nn.Identity())
    return model.apply_gates, lambda: model.pre.__setitem__(0, nn.Tanh()), True


@register_case
def appended_submodule():
    model = Preprocessed(nn.Identity())
    return model.apply_gates, lambda: model.pre.append(nn.Tanh()), True


@register_case
def frozen_linear_reloaded_with_assign():
    model, other = Preprocessed(nn.Linear(1, 1)), Preprocessed(nn.Linear(1, 1))
    return model.apply_gates, lambda: model.load_state_dict(other.state_dict(), assign=True), True


@register_case
def unfrozen_linear():
    model = Preprocessed(nn.Linear(1, 1))
    return model.apply_gates, lambda: model.requires_grad_().pre[0].bias.data.add_(0.3), True


@register_case
def module_hyperparameter():
    model = Preprocessed(nn.Softplus())
    return model.apply_gates, assign(model.pre[0], "beta", 3.0), True


@register_case
def dropout_probability_and_train():
    model = Preprocessed(nn.Dropout(0.0)).eval()
    return model.apply_gates, lambda: setattr(model.train().pre[0], "p", 1.0), True


@register_case
def forward_hook():
    model = Preprocessed(nn.Identity())
    return model.apply_gates, lambda: model.pre.register_forward_hook(lambda module, args, out: 2 * out), True


@register_case
def parametrization():
    model = Preprocessed(nn.Linear(1, 1))
    return (
        model.apply_gates,
        lambda: parametrize.register_parametrization(model.pre[0], "bias", nn.Sigmoid()),
        True,
    )


@register_case
def replaced_buffer():
    model = nn.Module()
    model.register_buffer("shift", torch.zeros(()))
    return rotate_by(lambda: read_shift(model)), assign(model, "shift", torch.tensor(0.3)), True


@register_case
def environment_variable():
    os.environ["PARITY_SHIFT"] = "0"
    return (
        rotate_by(lambda: float(os.environ["PARITY_SHIFT"])),
        lambda: os.environ.update(PARITY_SHIFT="0.3"),
        False,
    )


@register_case
def clock():
    start = [time.time()]
    return rotate_by(lambda: 0.3 * (time.time() > start[0] + 1e6)), lambda: start.insert(0, 0.0), False


@register_case
def text_file():
    def write(text):
        with open("shift.txt", "w") as file:
            file.write(text)

    write("0")
    return rotate_by(lambda: float(np.loadtxt("shift.txt"))), lambda: write("0.3"), False


@register_case
def data_frame():
    table = pd.DataFrame({"shift": [0.0]})
    return rotate_by(lambda: table["shift"].iloc[0]), lambda: table.__setitem__("shift", 0.3), False


@register_case
def logger_level():
    logger = logging.Logger("parity", logging.NOTSET)
    return rotate_by(lambda: logger.level / 30), lambda: logger.setLevel(10), False


@register_case
def cached_singleton():
    get_config = functools.cache(Config)
    return rotate_by(lambda: get_config().shift), assign(get_config(), "shift"), False


@register_case
def tensor_in_a_slice():
    count = torch.tensor(0)
    return lambda inputs: qml.RY(inputs[:count].sum(), 0), lambda: count.add_(1), True


@register_case
def replaced_namespace():
    config = Config()
    return rotate_by(lambda: config.shift), assign(config, "__dict__", {"shift": 0.3}), True


@register_case
def code_that_runs_from_the_second_call():
    config, state = Config(), types.SimpleNamespace(is_warm=False)

    def read():
        was_warm, state.is_warm = state.is_warm, True
        return read_shift(config) if was_warm else 0.0

    return rotate_by(read), assign(config, "shift"), False


@register_case
def byte_array():
    data = bytearray(1)
    return rotate_by(lambda: data[0] / 10), lambda: data.insert(0, 3), False


@pytest.mark.parametrize("backend", [*BACKENDS, "default.qubit"])
@pytest.mark.parametrize("name", CASES)
def test_a_change_gives_the_new_circuit(name, backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    apply_gates, change, is_guarded = CASES[name]()
    layer = build_layer(
        lambda inputs, w: (apply_gates(inputs), rotate_and_measure(inputs, w))[1], backend=backend
    )
    before = layer(ROWS)
    if backend in BACKENDS:
        assert layer.explain().startswith("Traced:" if is_guarded else "Traced for each batch"), (
            layer.explain()
        )
    change()
    assert not torch.allclose(layer(ROWS), before)
    assert_equals_qnode(layer)


def test_a_transform_sees_the_current_state():
    config = Config()

    @qml.transform
    def append_rotation(tape):
        return [tape.copy(operations=[*tape.operations, qml.RY(config.shift, 0)])], lambda results: results[0]

    layer = build_layer(append_rotation(qml.QNode(rotate_and_measure, qml.device("default.qubit"))))
    layer(ROWS)
    config.shift = 0.3
    assert layer(ROWS)[0].item() == pytest.approx(0.69671, abs=1e-5)


def test_a_value_that_changes_on_every_call_stops_the_tracing_until_it_is_stable(exact, monkeypatch):
    config = Config()
    layer = build_layer(
        lambda inputs, w: (qml.Rot(0.1, config.shift, 0.2, 0), rotate_and_measure(inputs, w))[1], **exact
    )
    for step in range(8):
        config.shift = step / 7
        assert_equals_qnode(layer)
    if exact["backend"] in BACKENDS:
        assert "each batch, because values that it reads keep changing" in layer.explain()
        assert len(layer._circuit.latest_route()._uncached.relowering.programs) == 1
        for _ in range(20):
            layer(ROWS)
        assert layer.explain().startswith("Traced:")


def test_an_error_of_the_function_does_not_slow_later_calls(tmp_path):
    path = tmp_path / "shift.txt"
    path.write_text("0.3")
    layer = build_layer(lambda inputs, w: rotate_and_measure(inputs, w + float(path.read_text())))
    layer(ROWS)
    path.unlink()
    with pytest.raises(FileNotFoundError):
        layer(ROWS)
    path.write_text("0.7")
    assert_equals_qnode(layer)
    assert layer.explain().startswith("Traced for each batch")


def test_a_counter_that_the_function_advances_is_never_stale():
    state = {"calls": 0}

    def circuit(inputs, w):
        state["calls"] += 1
        return rotate_and_measure(inputs, w + 0.1 * state["calls"])

    layer = build_layer(circuit)
    for _ in range(6):
        outputs = layer(ROWS)
        counts = state["calls"] + torch.tensor([-2.0, -1, 0], dtype=torch.float64)
        assert_close(outputs, (ROWS[:, 0] + layer.w + 0.1 * counts).cos())
    assert "changes values that it reads" in layer.explain()


def create_iterator_draw():
    values = itertools.cycle(np.random.default_rng(0).random(1000))
    return lambda: next(values)


DRAWS = {
    "numpy generator": lambda: np.random.default_rng(0).random,
    "numpy global": lambda: lambda: np.random.random(),  # noqa: NPY002
    "new numpy generator": lambda: lambda: np.random.default_rng().random(),
    "new python generator": lambda: lambda: random.Random().random(),
    "python generator": lambda: random.Random(0).random,
    "python global": lambda: lambda: random.random(),
    "torch global": lambda: lambda: torch.rand(()),
    "torch generator": lambda: functools.partial(torch.rand, (), generator=torch.Generator().manual_seed(0)),
    "iterator": create_iterator_draw,
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_rare_random_gate_has_its_frequency(name):
    draw = DRAWS[name]()

    def circuit(inputs, w):
        if draw() < 0.1:
            qml.X(0)
        return rotate_and_measure(inputs, w)

    layer = build_layer(circuit)
    over_calls = torch.cat([layer(ROWS[:1]) for _ in range(300)])
    for outputs in over_calls, layer(ROWS[:1].expand(300, 1)):
        assert 5 <= (outputs < 0).sum() <= 65  # Unseeded draws fail this once in 10^8 runs.


def test_dropout_is_drawn_for_each_row_on_the_simulator():
    dropout = nn.Dropout(0.5)
    layer = build_layer(lambda inputs, w: rotate_and_measure(dropout(inputs), w), w=0.0)
    outputs = layer(torch.ones(400, 1, dtype=torch.float64))
    assert_close(outputs.unique(), torch.tensor([2.0, 0.0], dtype=torch.float64).cos())
    assert "each batch, because it draws random numbers" in layer.explain()


@pytest.mark.parametrize("name", ["QDrift", "RandomLayers"])
def test_a_random_template_is_drawn_for_each_call(name, exact):
    def circuit(inputs, w):
        qml.RY(inputs[0] + w, 0)
        if name == "QDrift":
            qml.QDrift(qml.X(0) + 0.7 * qml.Z(0) + 0.4 * qml.Y(0) @ qml.X(1), 1.0, n=6)
        else:
            qml.RandomLayers(np.arange(1.0, 9).reshape(1, 8), [0, 1], seed=None)
        return qml.expval(qml.Z(0))

    layer = build_layer(circuit, **exact)
    assert len({round(layer(ROWS)[1].item(), 6) for _ in range(8)}) > 2


def test_seeded_templates_and_unused_generators_stay_cached():
    generator, device = np.random.default_rng(0), qml.device("default.qubit", wires=2)
    is_noisy = False

    def circuit(inputs, w):
        qml.RandomLayers(w.expand(1, 4), device.wires, seed=3)
        return rotate_and_measure(inputs, w + (generator.normal() if is_noisy else 0))

    layer = build_layer(qml.QNode(circuit, device))
    assert_equals_qnode(layer)
    assert layer.explain().startswith("Traced:")
    is_noisy = True
    assert len(layer(torch.zeros(4, 1)).unique()) == 4


@pytest.mark.parametrize(
    ("create", "path"),
    [
        (lambda: np.random.default_rng(7), "Traced:"),
        (lambda: random.Random(7), "Traced:"),
        (lambda: np.random.RandomState(7), "Traced for each batch"),
    ],
)
def test_a_generator_that_the_function_seeds_stays_on_the_simulator(create, path):
    def circuit(inputs, w):
        return rotate_and_measure(inputs, w + create().random())

    layer = build_layer(circuit)
    assert_equals_qnode(layer)
    assert layer.explain().startswith(path)


@pytest.mark.parametrize("name", ["reup4", "hybrid8", "moons2"])
def test_the_benchmark_workloads_are_cached(name):
    workload = WORKLOADS[name]
    qnode = qml.QNode(quantum_function(workload), qml.device("default.qubit"))
    layer = qc.QuantumLayer(qnode, {"weights": workload.n_weights})
    assert layer.explain(torch.from_numpy(workload.data().inputs)).startswith("Traced:")


def test_a_method_of_a_module_is_traced_once_while_the_module_trains():
    calls = []

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.n_qubits, self.step_count, self.logger = 2, 0, logging.getLogger("network")
            self.front = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
            self.layer = qc.QuantumLayer(qml.QNode(self.circuit, qml.device("default.qubit")), {"w": (1, 2)})

        def circuit(self, inputs, w):
            calls.append(None)
            qml.AngleEmbedding(inputs, range(self.n_qubits))
            qml.BasicEntanglerLayers(w, range(self.n_qubits))
            return qml.expval(qml.Z(0))

        def forward(self, rows):
            self.step_count += 1
            return self.layer(self.front(rows))

    network = Network()
    network(torch.randn(4, 3))
    calls.clear()
    for is_training in True, False, True:
        network.train(is_training)(torch.randn(4, 3)).sum().backward()
        torch.optim.SGD(network.parameters(), 0.1).step()
    assert not calls


@pytest.mark.parametrize("preset", ["dressed", "reuploading", "iqp", "circuit-centric", "label-qubit"])
def test_the_presets_are_cached(preset):
    rows, labels = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2
    module = qc.make_classifier(preset, epochs=1, random_state=0).fit(rows, labels)[-1].module_
    layers = [layer for part in module.modules() for layer in getattr(part, "_layers", {}).values()]
    assert {layer.explain()[:7] for layer in layers if layer.in_features} == {"Traced:"}

"""One use of every public PennyLane operator, with the angles `a` and `b`, which depend on the inputs and weights."""

import numpy as np
import pennylane as qml
from scipy.stats import unitary_group

PUBLIC_OPERATORS = {
    value.__name__: value
    for module in (qml, qml.ops, qml.templates)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, qml.operation.Operator) and not name.startswith("_")
}
NOT_QUBIT_GATES = {
    # Continuous variables, qutrits, and what needs another package.
    *(
        name
        for name, value in PUBLIC_OPERATORS.items()
        if issubclass(value, qml.operation.CV) and value is not qml.I
    ),
    *(name for name, value in PUBLIC_OPERATORS.items() if "qutrit" in value.__module__ or "Qutrit" in name),
    *("CVNeuralNetLayers", "DisplacementEmbedding", "SqueezingEmbedding", "FromBloq"),
    # Base classes and wrappers, and what default.qubit cannot run.
    *(
        "CompositeOp",
        "Operation",
        "ScalarSymbolicOp",
        "SymbolicOp",
        "SubroutineOp",
        "PauliMeasure",
        "SumOfSlatersPrep",
    ),
}
HAMILTONIAN = qml.X(0) + 0.5 * qml.Z(0) @ qml.Z(1)
UNITARY = unitary_group.rvs(4, random_state=0)
VECTOR = np.array([0.1, 0.7, -0.5, 0.5])
OCCUPATION = np.array([1, 1, 0, 0])
BITSTRINGS = [[0], [1]]


def fill(a, b, *shape):
    steps = qml.math.convert_like(np.arange(np.prod(shape), dtype=float).reshape(shape), a)
    return a + b * steps / 3


def normalize(a, b):
    state = fill(a, b, 4) + 1
    return state / qml.math.norm(state)


def apply_block(weights, wires):
    qml.RY(weights[0], wires[0])
    qml.CRX(weights[1], wires)


def apply_trotter_step(time, wires):
    qml.RX(time, wires[0])
    qml.IsingZZ(time, wires)


def to_probability(angle):
    return 0.1 + 0.2 * qml.math.sin(angle) ** 2


PREPARATIONS = {
    "AmplitudeEmbedding": lambda a, b: qml.AmplitudeEmbedding(fill(a, b, 3), [0, 1], pad_with=0.2),
    "BasisEmbedding": lambda a, b: qml.BasisEmbedding([1, 0], [0, 1]),
    "BasisState": lambda a, b: qml.BasisState([1, 0], [0, 1]),
    "CosineWindow": lambda a, b: qml.CosineWindow([0, 1]),
    "MottonenStatePreparation": lambda a, b: qml.MottonenStatePreparation(normalize(a, b), [0, 1]),
    "MPSPrep": lambda a, b: qml.MPSPrep(
        [np.eye(2) / 2**0.5, np.eye(2)], [0, 1], work_wires=[2], right_canonicalize=True
    ),
    "MultiplexerStatePreparation": lambda a, b: qml.MultiplexerStatePreparation(VECTOR, [0, 1]),
    "QROMStatePreparation": lambda a, b: qml.QROMStatePreparation(np.abs(VECTOR), [0, 1], [2, 3]),
    "StatePrep": lambda a, b: qml.StatePrep(normalize(a, b), [0, 1]),
    "Superposition": lambda a, b: qml.Superposition(np.array([0.6, 0.8]), [[0, 1], [1, 0]], [0, 1], 2),
    "AllSinglesDoubles": lambda a, b: qml.AllSinglesDoubles(
        fill(a, b, 2), range(4), OCCUPATION, [[0, 2]], [[0, 1, 2, 3]]
    ),
    "GateFabric": lambda a, b: qml.GateFabric(fill(a, b, 1, 1, 2), range(4), OCCUPATION),
    "kUpCCGSD": lambda a, b: qml.kUpCCGSD(fill(a, b, 1, 6), range(4), init_state=OCCUPATION),
    "ParticleConservingU1": lambda a, b: qml.ParticleConservingU1(
        fill(a, b, 1, 1, 2), [0, 1], np.array([1, 0])
    ),
    "ParticleConservingU2": lambda a, b: qml.ParticleConservingU2(fill(a, b, 1, 3), [0, 1], np.array([1, 0])),
    "UCCSD": lambda a, b: qml.UCCSD(fill(a, b, 1), range(4), s_wires=[[0, 1, 2]], init_state=OCCUPATION),
}
CHANNELS = {
    **{
        name: lambda a, b, name=name: PUBLIC_OPERATORS[name](to_probability(a), 0)
        for name in ("AmplitudeDamping", "BitFlip", "DepolarizingChannel", "PhaseDamping", "PhaseFlip")
    },
    "GeneralizedAmplitudeDamping": lambda a, b: qml.GeneralizedAmplitudeDamping(
        *map(to_probability, (a, b)), 0
    ),
    "PauliError": lambda a, b: qml.PauliError("XY", 0.2, [0, 1]),
    "QubitChannel": lambda a, b: qml.QubitChannel([0.6 * np.eye(2), 0.8 * qml.X(0).matrix()], 0),
    "QubitDensityMatrix": lambda a, b: qml.QubitDensityMatrix(np.diag([0.3, 0.7]), 3),
    "ResetError": lambda a, b: qml.ResetError(*map(to_probability, (a, b)), 0),
    "ThermalRelaxationError": lambda a, b: qml.ThermalRelaxationError(0.1, 1.2, 1.0, 0.1, 0),
}
OBSERVABLES = {
    "Hermitian": lambda a, b: qml.Hermitian(UNITARY + UNITARY.conj().T, [0, 1]),
    "LinearCombination": lambda a, b: qml.Hamiltonian(fill(a, b, 2), [qml.X(0), qml.Z(0) @ qml.Y(1)]),
    "Projector": lambda a, b: qml.Projector(VECTOR, [0, 1]),
    "SparseHamiltonian": lambda a, b: qml.SparseHamiltonian(HAMILTONIAN.sparse_matrix(), [0, 1]),
    "SProd": lambda a, b: qml.s_prod(a, qml.X(0)),
    "Sum": lambda a, b: qml.sum(qml.X(0), qml.s_prod(b, qml.H(1))),
}
GATES = {
    "Adder": lambda a, b: qml.Adder(1, [0, 1]),
    "Adjoint": lambda a, b: qml.adjoint(qml.U3(a, b, a - b, 0)),
    "AmplitudeAmplification": lambda a, b: qml.AmplitudeAmplification(qml.RY(a, 0), qml.FlipSign(1, [0])),
    "AngleEmbedding": lambda a, b: qml.AngleEmbedding(fill(a, b, 2), [0, 1]),
    "ApproxTimeEvolution": lambda a, b: qml.ApproxTimeEvolution(HAMILTONIAN, a, 2),
    "AQFT": lambda a, b: qml.AQFT(1, range(3)),
    "ArbitraryStatePreparation": lambda a, b: qml.ArbitraryStatePreparation(fill(a, b, 6), [0, 1]),
    "ArbitraryUnitary": lambda a, b: qml.ArbitraryUnitary(fill(a, b, 3), [0]),
    "Barrier": lambda a, b: qml.Barrier([0, 1]),
    "BasicEntanglerLayers": lambda a, b: qml.BasicEntanglerLayers(fill(a, b, 1, 3), range(3)),
    "BasisRotation": lambda a, b: qml.BasisRotation([0, 1], unitary_group.rvs(2, random_state=1)),
    "BBQRAM": lambda a, b: qml.BBQRAM(BITSTRINGS, [0], [1], range(2, 6)),
    "BlockEncode": lambda a, b: qml.BlockEncode(np.array([[0.1, 0.2], [0.3, 0.4]]), [0, 1]),
    "ChangeOpBasis": lambda a, b: qml.change_op_basis(qml.RX(a, 0), qml.CRZ(b, [0, 1])),
    "CommutingEvolution": lambda a, b: qml.CommutingEvolution(qml.X(0) @ qml.Y(1) - qml.Y(0) @ qml.X(1), a),
    "Conditional": lambda a, b: qml.cond(qml.measure(0), qml.RX, qml.RY)(a, 1),
    "Controlled": lambda a, b: qml.ops.Controlled(qml.IsingXY(a, [0, 1]), [2], [0]),
    "ControlledOp": lambda a, b: qml.ctrl(qml.U2(a, b, 0), [1, 2]),
    "ControlledQubitUnitary": lambda a, b: qml.ControlledQubitUnitary(UNITARY, [2, 0, 1]),
    "ControlledSequence": lambda a, b: qml.ControlledSequence(qml.RX(a, 0), [1, 2]),
    "DiagonalQubitUnitary": lambda a, b: qml.DiagonalQubitUnitary(
        qml.math.exp(1j * fill(a, b, 4) ** 2), [0, 1]
    ),
    "Evolution": lambda a, b: qml.evolve(HAMILTONIAN, a),
    "Exp": lambda a, b: qml.exp(qml.X(0) @ qml.Y(1), 0.3j),
    "FABLE": lambda a, b: qml.FABLE(np.array([[0.1, 0.2], [0.3, -0.2]]), range(3)),
    "FermionicDoubleExcitation": lambda a, b: qml.FermionicDoubleExcitation(a, [0, 1], [2, 3]),
    "FermionicSingleExcitation": lambda a, b: qml.FermionicSingleExcitation(a, range(3)),
    "FlipSign": lambda a, b: qml.FlipSign([1, 0], [0, 1]),
    "GQSP": lambda a, b: qml.GQSP(qml.RX(0.3, 0), fill(a, b, 3, 2), 1),
    "HilbertSchmidt": lambda a, b: qml.HilbertSchmidt(qml.RZ(0.3, 1), qml.H(0)),
    "HybridQRAM": lambda a, b: qml.HybridQRAM(BITSTRINGS * 2, [0, 1], [2], range(3, 8), 1),
    "IntegerComparator": lambda a, b: qml.IntegerComparator(2, range(3)),
    "IQP": lambda a, b: qml.IQP(fill(a, b, 2), 2, [[[0]], [[0, 1]]]),
    "IQPEmbedding": lambda a, b: qml.IQPEmbedding(fill(a, b, 2), [0, 1]),
    "LocalHilbertSchmidt": lambda a, b: qml.LocalHilbertSchmidt(qml.RZ(0.3, 1), qml.H(0)),
    "MERA": lambda a, b: qml.MERA(range(4), 2, apply_block, 2, fill(a, b, 5, 2)),
    "MidMeasure": lambda a, b: qml.measure(0, reset=True),
    "ModExp": lambda a, b: qml.ModExp([0], [1, 2], 3, 4, [3, 4]),
    "MPS": lambda a, b: qml.MPS(range(3), 2, apply_block, 2, fill(a, b, 2, 2)),
    "MultiControlledX": lambda a, b: qml.MultiControlledX(range(4), [1, 0, 1]),
    "Multiplier": lambda a, b: qml.Multiplier(3, [0, 1], 4, [4, 5]),
    "OutAdder": lambda a, b: qml.OutAdder([0], [1], [2, 3]),
    "OutMultiplier": lambda a, b: qml.OutMultiplier([0], [1], [2, 3]),
    "OutPoly": lambda a, b: qml.OutPoly(lambda x: x**2 + 1, [[0, 1]], [2, 3]),
    "PauliRot": lambda a, b: qml.PauliRot(a, "XIY", range(3)),
    "PCPhase": lambda a, b: qml.PCPhase(a, 3, [0, 1]),
    "Permute": lambda a, b: qml.Permute([2, 0, 1], range(3)),
    "PhaseAdder": lambda a, b: qml.PhaseAdder(1, [0, 1]),
    "Pow": lambda a, b: qml.pow(qml.CRY(a, [0, 1]), 2),
    "PrepSelPrep": lambda a, b: qml.PrepSelPrep(HAMILTONIAN, [2]),
    "Prod": lambda a, b: qml.prod(qml.RX(a, 0), qml.S(0), qml.CRY(b, [0, 1])),
    "QAOAEmbedding": lambda a, b: qml.QAOAEmbedding(fill(a, b, 2), fill(b, a, 1, 3), [0, 1]),
    "QDrift": lambda a, b: qml.QDrift(HAMILTONIAN, a, n=3, seed=1),
    "QROM": lambda a, b: qml.QROM(BITSTRINGS, [0], [1], None),
    "QSVT": lambda a, b: qml.QSVT(qml.H(0), [qml.RZ(a, 0), qml.RZ(b, 0)]),
    "QuantumMonteCarlo": lambda a, b: qml.QuantumMonteCarlo(
        np.array([0.3, 0.7]), lambda i: 0.2 + 0.5 * i, [0, 1], [2, 3]
    ),
    "QuantumPhaseEstimation": lambda a, b: qml.QuantumPhaseEstimation(qml.RX(a, 0), estimation_wires=[1, 2]),
    "Qubitization": lambda a, b: qml.Qubitization(HAMILTONIAN, [2]),
    "QubitUnitary": lambda a, b: qml.QubitUnitary(UNITARY, [1, 0]),
    "RandomLayers": lambda a, b: qml.RandomLayers(fill(a, b, 1, 4), [0, 1]),
    "Reflection": lambda a, b: qml.Reflection(qml.RY(a, 0), b),
    "Select": lambda a, b: qml.Select([qml.RX(a, 0), qml.RY(b, 1)], [2]),
    "SelectOnlyQRAM": lambda a, b: qml.SelectOnlyQRAM(BITSTRINGS, [0], [1]),
    "SelectPauliRot": lambda a, b: qml.SelectPauliRot(fill(a, b, 2), [1], 0, "X"),
    "SemiAdder": lambda a, b: qml.SemiAdder([0, 1], [2, 3], [4]),
    "SimplifiedTwoDesign": lambda a, b: qml.SimplifiedTwoDesign(fill(a, b, 2), fill(b, a, 1, 1, 2), [0, 1]),
    "Snapshot": lambda a, b: qml.Snapshot(),
    "SpecialUnitary": lambda a, b: qml.SpecialUnitary(fill(a, b, 3), 0),
    "StronglyEntanglingLayers": lambda a, b: qml.StronglyEntanglingLayers(fill(a, b, 1, 2, 3), [0, 1]),
    "TemporaryAND": lambda a, b: qml.TemporaryAND([0, 1, 4]),
    "TrotterizedQfunc": lambda a, b: qml.trotterize(apply_trotter_step, n=2)(a, wires=[0, 1]),
    "TrotterProduct": lambda a, b: qml.TrotterProduct(HAMILTONIAN, a, n=2),
    "TTN": lambda a, b: qml.TTN(range(4), 2, apply_block, 2, fill(a, b, 3, 2)),
    "TwoLocalSwapNetwork": lambda a, b: qml.templates.TwoLocalSwapNetwork(
        range(3), lambda index, wires, param: qml.CRY(param, index), fill(a, b, 3)
    ),
    "WireCut": lambda a, b: qml.WireCut(0),
}
# The others take nothing but angles and wires.
GATES |= {
    name: lambda a, b, gate=gate: gate(
        *[a, b, a * b][: gate.num_params if isinstance(gate.num_params, int) else 0],
        wires=range(gate.num_wires or 3),
    )
    for name, gate in PUBLIC_OPERATORS.items()
    if name not in {*NOT_QUBIT_GATES, *PREPARATIONS, *CHANNELS, *OBSERVABLES, *GATES}
}

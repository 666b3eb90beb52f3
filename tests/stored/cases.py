"""The models, checkpoints, runs and sweeps that `write_samples` stores and the tests open again."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

import qml_classifier as qc

SAMPLE_DIRECTORY = Path(__file__).parent / "samples" / "dd5e956"
TABLE_FILE = "table.csv"
TARGET = "grade"
EPOCH_COUNT = 4
PAUSE_EPOCH = 2

_TRAINED = {"epochs": 2}
_EDGES = {"edges": [[TARGET, "x0"], [TARGET, "port"]]}
PRESET_SETTINGS = {
    "circuit-centric": _TRAINED | {"n_layers": 1},
    "label-qubit": _TRAINED,
    "naive-bayes": {},
    "bayesian-network": _EDGES,
    "variational": _TRAINED,
    "dressed": _TRAINED,
    "reuploading": _TRAINED,
    "separable": _TRAINED,
    "iqp": _TRAINED,
    "tree": _TRAINED,
    "qcnn": _TRAINED,
    "fidelity-kernel": {"n_qubits": 3},
    "projected-kernel": {"n_qubits": 3},
}
"""`qmlc train` writes a model file for each of these presets."""

_SMALL_CIRCUIT = {"n_qubits": 2, "n_layers": 1}
SAVED_MODELS = {
    "default": ("dressed", _TRAINED | _SMALL_CIRCUIT),
    "lightning": ("dressed", _TRAINED | _SMALL_CIRCUIT | {"backend": "lightning.qubit"}),
    "fused": ("dressed", _TRAINED | _SMALL_CIRCUIT | {"backend": "fused"}),
    "default-qubit": ("dressed", _TRAINED | _SMALL_CIRCUIT | {"backend": "default.qubit"}),
    "shots": ("dressed", _TRAINED | _SMALL_CIRCUIT | {"shots": 200}),
    "noise": ("dressed", _TRAINED | _SMALL_CIRCUIT | {"backend": qc.Noise(0.02)}),
    "kernel-lightning": ("fidelity-kernel", {"n_qubits": 2, "backend": "lightning.qubit"}),
    "kernel-shots": ("projected-kernel", {"n_qubits": 2, "shots": 200}),
    "naive-bayes-lightning": ("naive-bayes", {"backend": "lightning.qubit"}),
    "naive-bayes-shots": ("naive-bayes", {"shots": 2000}),
    "network-fused": ("bayesian-network", _EDGES | {"backend": "fused"}),
}
"""`qc.save` writes a model file for each of these presets and settings."""

_RESUMABLE = _SMALL_CIRCUIT | {"epochs": EPOCH_COUNT, "batch_size": 16}
ESTIMATOR_CHECKPOINTS = {
    **{
        optimizer: ("dressed", _RESUMABLE | {"optimizer": optimizer})
        for optimizer in ("adam", "adamw", "nadam", "rmsprop", "adagrad", "spsa", "qng")
    },
    "sgd": ("dressed", _RESUMABLE | {"optimizer": "sgd", "optimizer_options": {"momentum": 0.9}}),
    **{
        optimizer: ("dressed", _RESUMABLE | {"optimizer": optimizer, "batch_size": None} | options)
        for optimizer, options in {
            "lbfgs": {"optimizer_options": {"max_iter": 2}},
            "cobyla": {},
        }.items()
    },
    "shots": ("dressed", _RESUMABLE | {"shots": 200}),
    "early-stopping": ("dressed", _RESUMABLE | {"patience": 3, "validation_fraction": 0.25}),
    "principal-components": ("iqp", _RESUMABLE),
    "restarts": (
        "circuit-centric",
        {"epochs": EPOCH_COUNT, "n_layers": 1, "restarts": 4, "backend": "fused"},
    ),
}

_RUN_OPTIONS = ["--set", "threads=1", "--set", f"model.epochs={EPOCH_COUNT}", "--quiet"]
_TRAIN = ["train", TABLE_FILE, "--target", TARGET, *_RUN_OPTIONS]
RUN_COMMANDS = {
    "table": [*_TRAIN, "--model", "reuploading", "--set", "model.n_layers=1"],
    "folds": [*_TRAIN, "--model", "iqp", "--set", "model.n_layers=1", "--cv", "2"],
    "wine": ["run", "wine", *_RUN_OPTIONS],
}

_SWEEP = {"seeds": 1, "folds": 2, "data": {"path": TABLE_FILE, "target": TARGET}}
SWEEP_CONFIGS = {
    "grid": _SWEEP
    | {
        "models": {"name": "dressed", "epochs": 3, "n_qubits": 2, "search": {"n_layers": [1, 2]}},
        "baselines": ["majority", "logistic-regression"],
    },
    "optuna": _SWEEP
    | {
        # TPE draws the first 10 settings at random, and the last 4 from the recorded scores.
        # `repeats: 2` is invalid for amplitudes, so the journal also holds failed trials.
        "models": {
            "name": "fidelity-kernel",
            "n_qubits": 2,
            "trials": 14,
            "parallel": 2,
            "search": {"C": {"low": 0.1, "high": 100, "log": True}, "repeats": [1, 2]},
        },
        "baselines": ["majority"],
    },
}
INTERRUPTED_TRIAL_COUNTS = {"grid": 5, "optuna": 12}


def generate_table(row_count=48):
    """Six numeric columns, a text column, missing values and three classes, from no random generator."""
    index = np.arange(row_count)
    columns = {f"x{j}": np.sin((j + 1.0) * index**2) + (index % 3) * np.cos(j) for j in range(6)}
    table = pd.DataFrame(columns).round(3)
    table.loc[index % 11 == 0, "x5"] = np.nan
    table["port"] = np.array(["S", "C", "Q", None])[index % 4]
    return table.assign(**{TARGET: np.array(["high", "low", "mid"])[index % 3]})


def read_table():
    """The features and labels of the stored table."""
    table = pd.read_csv(SAMPLE_DIRECTORY / TABLE_FILE)
    return table.drop(columns=TARGET), table[TARGET]


def read_prediction_rows(run_name="table"):
    """The rows whose probabilities are stored. `run_name` is a key of `RUN_COMMANDS`."""
    return (qc.load_dataset("wine")[0][::30] if run_name == "wine" else read_table()[0][:6]).copy()


def reset_parameter(model, name):
    """Set the parameter `name` to None in an estimator or in the steps of a pipeline."""
    return model.set_params(**{key: None for key in model.get_params() if key.split("__")[-1] == name})


class PauseTraining(qc.Callback):
    """Pauses after `PAUSE_EPOCH` epochs."""

    needs_each_restart = False

    def on_epoch_end(self, run):
        run.pause = len(run.history) == PAUSE_EPOCH


class CountEpochs(qc.Callback):
    """Counts the epochs that run in this process."""

    needs_each_restart = False
    epoch_count = 0

    def on_epoch_end(self, run):
        self.epoch_count += 1


def fit_estimator(name, callbacks):
    """Fit the case `name` of `ESTIMATOR_CHECKPOINTS`, and return its probabilities."""
    preset, settings = ESTIMATOR_CHECKPOINTS[name]
    model = qc.make_classifier(preset, random_state=0, callbacks=callbacks, **settings).fit(*read_table())
    return model.predict_proba(read_prediction_rows())


def train_module(callbacks):
    """Train a torch module with `qc.train`, and return its outputs."""
    features, labels = read_table()
    x, y = torch.tensor(features[["x0", "x1"]].to_numpy()), torch.tensor((labels == "low").to_numpy()).long()
    torch.manual_seed(0)
    module = qc.VariationalModel(2, 2, n_layers=1).double()
    options = qc.TrainingOptions(epochs=EPOCH_COUNT, batch_size=16)
    qc.train(module, torch.nn.CrossEntropyLoss(), x, y, options, callbacks=callbacks, seed=0)
    return module(x[:6]).detach().numpy()

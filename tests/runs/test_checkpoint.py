"""The oracle is always the same training with no checkpoint at all."""

import os
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import qml_classifier as qc
from qml_classifier.training import Checkpoint, checkpoint
from qml_classifier.training.ensemble import Ensemble

X, Y = (part[:24] for part in qc.load_dataset("half-moons"))


class Recording(Checkpoint):
    """Keeps every version of the file: each is what a kill after that step would have left."""

    def __init__(self, path):
        super().__init__(path, interval=0)
        self.versions = []

    def write(self, *contents):
        super().write(*contents)
        self.versions.append(self.path.read_bytes())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "training.pt"


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 2)).double()


def listed(module):
    return {name: value.tolist() for name, value in module.state_dict().items()}


def trained(*callbacks, model=None, x=X, seed=0, starts=None, **options):
    model = model or network()
    options = qc.TrainingOptions(**{"epochs": 3, "batch_size": 12} | options)
    result = qc.train(
        model, nn.CrossEntropyLoss(), x, Y, options, callbacks=callbacks, seed=seed, starts=starts
    )
    return listed(model), result.history, result.best_restart


def classifier(*callbacks, name="circuit-centric", **settings):
    narrow = {"copies": 1, "n_layers": 1} if name == "circuit-centric" else {}
    settings = {"epochs": 2, "batch_size": 12, "random_state": 0} | narrow | settings
    return qc.make_classifier(name, callbacks=list(callbacks), **settings)[-1]


def fitted(*callbacks, **settings):
    model = classifier(*callbacks, **settings).fit(X, Y)
    probabilities = model.predict_proba(X).tolist()
    return (
        listed(model.module_),
        model.history_,
        model.n_iter_,
        model.training_cost_,
        model.cost_,
        probabilities,
    )


def check_every_resume(path, run, n_versions=None):
    expected, recording = run(), Recording(path)
    assert run(recording) == expected
    assert n_versions in (None, len(recording.versions))
    for version in recording.versions:
        path.write_bytes(version)
        assert run(Checkpoint(path)) == expected
    return expected


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adam"},
        {"optimizer": "sgd", "optimizer_options": {"momentum": 0.9}, "schedule": "linear"},
        {"optimizer": "nadam", "schedule": lambda done: np.exp(-done)},
        {"optimizer": "asgd"},
        {"optimizer": "lbfgs", "optimizer_options": {"max_iter": 3}},
        {"optimizer": "spsa"},
    ],
    ids=lambda options: options["optimizer"],
)
def test_a_torch_model_with_dropout_resumes_after_every_step(path, options):
    check_every_resume(path, lambda *callbacks: trained(*callbacks, **options), n_versions=3 * 2 + 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"restarts": 2, "validation_fraction": 0.25},
        {"optimizer": "cobyla", "optimizer_options": {"max_evaluations": 12}, "name": "label-qubit"},
        {"optimizer": "qng"},
        {"optimizer": "spsa", "shots": 50},
        {"shots": 50, "name": "reuploading", "n_layers": 1, "class_weight": "balanced"},
        {"shots": 50, "name": "label-qubit", "backend": "default.qubit", "optimizer": "spsa", "epochs": 1},
    ],
    ids=["restarts", "cobyla", "qng", "spsa-shots", "shift-shots", "other-device"],
)
def test_an_estimator_resumes_after_every_step_with_its_cost(path, settings):
    check_every_resume(path, lambda *callbacks: fitted(*callbacks, **settings))


def test_restarts_side_by_side_resume(path, monkeypatch):
    restored, usual = [], Ensemble.set_state
    monkeypatch.setattr(Ensemble, "set_state", lambda *arguments: restored.append(usual(*arguments)))
    settings = {"backend": "fused", "restarts": 4, "validation_fraction": 0.25}
    check_every_resume(path, lambda *callbacks: fitted(*callbacks, **settings), n_versions=2 * 2 + 1)
    assert len(restored) == 4


def test_early_stopping_keeps_its_count_and_its_best_weights(path):
    options = {
        "epochs": 30,
        "batch_size": 24,
        "patience": 3,
        "learning_rate": 2.0,
        "validation_fraction": 0.3,
    }
    _, history, _ = check_every_resume(path, lambda *callbacks: trained(*callbacks, **options))
    assert len(history) < 30


class PauseAfter(qc.Callback):
    def __init__(self, n_epochs):
        self.n_epochs, self.seen = n_epochs, 0

    def on_epoch_end(self, run):
        self.seen += 1
        run.pause = self.seen == self.n_epochs


def test_each_of_many_pauses_goes_on_and_trains_no_epoch_twice(path):
    starts = [{"3.bias": torch.full((2,), float(bias))} for bias in range(2)]
    for n_epochs in range(1, 7):
        _, history, _ = trained(PauseAfter(1), Checkpoint(path, interval=1000), starts=starts)
        assert len(history) == n_epochs
    for _ in range(2):
        counter = PauseAfter(1)
        assert trained(counter, Checkpoint(path), starts=starts) == trained(starts=starts)
        assert counter.seen == 0


def test_a_callback_keeps_its_own_state(path):
    class Total(qc.Callback):
        total = 0.0

        def on_epoch_end(self, run):
            self.total += run.history[-1]["loss"]
            run.history[-1]["total"] = np.float64(self.total)

        def get_state(self):
            return {"total": self.total}

        def set_state(self, state):
            self.total = state["total"]

    check_every_resume(path, lambda *callbacks: trained(Total(), *callbacks))


def test_an_unseeded_fit_goes_on_with_the_seed_and_starts_that_it_drew(path):
    recording = Recording(path)
    expected = fitted(recording, random_state=None, restarts=2)
    path.write_bytes(recording.versions[0])
    assert fitted(Checkpoint(path), random_state=None, restarts=2) == expected


@pytest.mark.parametrize(
    ("run", "change", "message"),
    [
        (trained, {"epochs": 4}, "`epochs` was 3 and is now 4"),
        (trained, {"seed": 1}, "`seed` was 0 and is now 1"),
        (trained, {"x": X[::-1].copy()}, "`x` has changed"),
        (trained, {"model": nn.Linear(2, 2).double()}, "`model` has changed"),
        (trained, {"starts": [{}, {}]}, "`starts` has changed"),
        (fitted, {"alpha": 0.1}, "`alpha` was 0.005 and is now 0.1"),
        (fitted, {"shots": 10}, "`shots` was unset and is now 10"),
        (fitted, {"random_state": 1}, "`random_state` was 0 and is now 1"),
    ],
)
def test_another_training_is_refused(path, run, change, message):
    run(Checkpoint(path))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run(Checkpoint(path), **change)
    assert path.read_bytes() == before


def test_a_warm_start_does_not_take_the_first_fit_for_its_own(path):
    model = classifier(Checkpoint(path), warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="`epochs trained before` was 0 and is now 2"):
        model.fit(X, Y)


def test_a_damaged_or_foreign_file_is_neither_run_nor_overwritten(path, tmp_path):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    weights = trained(Checkpoint(path))[0]
    whole, weight = path.read_bytes(), np.float64(weights["0.bias"][0]).tobytes()
    files = [b"", whole[:-100], whole.replace(weight, bytes(8)), pickle.dumps(Makes())]
    for contents in network().state_dict(), Makes():
        torch.save(contents, path)
        files.append(path.read_bytes())
    for contents in files:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged, or is no checkpoint"):
            trained(Checkpoint(path))
        assert path.read_bytes() == contents
    assert list(tmp_path.iterdir()) == [path]


def test_state_that_would_not_load_is_refused_at_once(path):
    class Keeps(qc.Callback):
        def get_state(self):
            return {"object": SimpleNamespace()}

    with pytest.raises(ValueError, match="SimpleNamespace"):
        trained(Keeps(), Checkpoint(path))
    assert not list(path.parent.iterdir())


def test_a_slow_disk_is_written_to_less_often(path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(os, "fsync", lambda _: setattr(clock, "now", clock.now + 0.5))
    writer = Checkpoint(path)
    writer.write({}, {})
    for clock.now, is_due in (50.0, False), (51.0, True):
        assert writer.is_due() == is_due


def test_estimator_resumes_if_only_the_rounding_of_its_encoding_differs(path, monkeypatch):
    expected = classifier(Checkpoint(path), name="iqp").fit(X, Y).history_
    encode = qc.VariationalClassifier._encode
    monkeypatch.setattr(
        qc.VariationalClassifier, "_encode", lambda *arguments: encode(*arguments) * (1 + 1e-15)
    )
    assert classifier(Checkpoint(path), name="iqp").fit(X, Y).history_ == expected
    with pytest.raises(ValueError, match="of another training: `x` has changed\\."):
        classifier(Checkpoint(path), name="iqp").fit(X[::-1], Y)


@pytest.mark.parametrize("optimizer", ["nadam", "asgd"])
def test_optimizer_state_keeps_its_dtypes_in_a_later_call(optimizer):
    model, options = network(), qc.TrainingOptions(optimizer, epochs=1)
    first = qc.train(model, nn.CrossEntropyLoss(), X, Y, options).optimizer_state
    second = qc.train(model, nn.CrossEntropyLoss(), X, Y, options, optimizer_state=first).optimizer_state
    first_dtypes, second_dtypes = (
        {key: value.dtype for key, value in state[0].items()} for state in (first, second)
    )
    assert second_dtypes == first_dtypes
    assert second[0]["step"] == 2

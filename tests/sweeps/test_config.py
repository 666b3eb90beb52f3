"""What a sweep's config may say, and that a mistake is refused before any work."""

from pathlib import Path

import pytest

from qml_classifier import load_dataset
from qml_classifier.experiment.sweep.config import load_sweep
from tests.sweeps.example import N_TRIALS

TEN = list(range(1, 11))
HUGE = dict.fromkeys(("n_layers", "n_qubits", "epochs", "restarts", "batch_size", "patience", "alpha"), TEN)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("seed=1", "Unknown key 'seed'. Did you mean 'seeds'?"),
        ("seeds=0", "`seeds` must be at least 1"),
        ("seeds=[1, 1]", "The seed 1 appears twice"),
        ("seeds=1000000000000", "the limit is 100,000"),
        ("folds=1", "in `folds`"),
        ("folds=60", "in `data.iris`: 60 folds need a class with 60 rows"),
        ("data=[iris, wien]", "Did you mean 'wine'?"),
        ("data=[iris, iris]", "'iris' appears twice. Label each"),
        ("data=[]", "`data` is empty"),
        ("data=[{target: y}]", "needs a `name` or a `path`"),
        ("data={path: gone.csv, target: y}", "gone.csv"),
        ("data.iris.classes=[0, 7]", "in `data.iris`: The data has no class 7"),
        ("models=[dresed]", "Did you mean 'dressed'?"),
        ("models={../up: dressed}", "cannot be the name of a file"),
        ("models={majority: dressed}", "The model 'majority' appears twice"),
        ("models.kernal.C=3", "Unknown label in `models` 'kernal'. Did you mean 'kernel'?"),
        ("data.path=other.csv", "Unknown label in `data` 'path'. Choose from: iris."),
        ("models.dressed.epoch=3", "Did you mean 'epochs'?"),
        ("models.dressed.serch={}", "Did you mean 'search'?"),
        ("models.dressed.random_state=3", "top-level `seeds`"),
        ("models.dressed.alpha=[1, 2]", "list them under `search`"),
        ("models.dressed.n_qubits=[1, 2]", "list them under `search`"),
        ("models.dressed.search.layers=[1]", "Did you mean 'n_layers'?"),
        ("models.dressed.search.ansatz=[tree, seperable]", "Did you mean 'separable'?"),
        ("models.dressed.search.optimizer=[adam, lbgfs]", "Did you mean 'lbfgs'?"),
        ("models.dressed.search.alpha=[1, '2']", "Remove the quotes"),
        ("models.dressed.search.alpha=0.1", "takes a list of values"),
        ("models.dressed.search.alpha={low: 1, high: 2}", "needs a number of `trials`"),
        ("models.dressed.search.epochs=[1, 2]", "both set and searched"),
        (f"models.dressed={{search: {HUGE}}}", "at least 50,000,100 trials, but the limit is 100,000"),
        ("models.dressed.trials=4 models.dressed.search={}", "`trials` needs settings to try"),
        ("models.kernel.encoding=iqq", "Did you mean 'iqp'?"),
        ("models.kernel.search.C={low: 0, high: 1, log: true}", "`low` must be a finite number above 0"),
        ("models.kernel.search.C={low: 2, high: 1}", "`high` must be a finite number above 2"),
        ("models.kernel.search.C={low: 1, hihg: 2}", "Did you mean 'high'?"),
        ("models.kernel.search.repeats={low: 1, high: 2.5}", "must be a whole number"),
        ("compare=[dressed, kernel]", "Give pairs of models"),
        ("compare=[[dressed, kernal]]", "Did you mean 'kernel'?"),
        ("baselines=[svm]", "Did you mean 'rbf-svm'?"),
    ],
)
def test_a_mistake_is_refused_before_any_work(qmlc, setting, message):
    Path("s.yaml").write_text(
        "data: iris\nmodels:\n  dressed: {epochs: 2}\n  kernel: {name: fidelity-kernel, trials: 2, search: {C: [1]}}"
    )
    settings = [f"--set={each}" for each in setting.replace(" models.", "\nmodels.").splitlines()]
    result = qmlc("sweep", "s.yaml", *settings)
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wine"], "Use `qmlc run wine`"),
        (["entanglement", "--workers", "0"], "`workers` must be at least 1"),
        (["entanglement", "--workers", "2", "--cluster", "127.0.0.1:1"], "not both"),
    ],
)
def test_wrong_arguments_are_refused(qmlc, arguments, message):
    result = qmlc("sweep", *arguments)
    assert result.status == 1
    assert message in result.err


def test_the_resolved_config_reads_back_the_same(config_file, tmp_path):
    config = load_sweep(config_file, ["models.dressed.class_weight={0: 2.0}"])
    (tmp_path / "config.yaml").write_text(config.as_yaml())
    assert load_sweep(tmp_path) == config
    assert config.data["table"].path == config_file.with_name("table.csv")
    assert config.n_trials() == N_TRIALS


def test_the_shipped_models_differ_only_in_their_entangling_gates():
    X, y = load_dataset("iris")
    config = load_sweep("entanglement")
    assert config.models["entangled"].search == config.models["separable"].search
    entangled, separable = (
        model.build(random_state=0).set_params(epochs=1, learning_rate=1e-300).fit(X, y)
        for model in config.models.values()
    )
    assert "●" in entangled.draw()
    assert "●" not in separable.draw()
    starts = [
        {k: v.round(decimals=12).tolist() for k, v in m.module_.state_dict().items()}
        for m in (entangled, separable)
    ]
    assert starts[0] == starts[1]
    assert entangled.get_params() | {"ansatz": "separable"} == separable.get_params()


def test_an_override_does_not_follow_a_yaml_alias():
    models = load_sweep("entanglement", ["models.separable.search.n_layers=[7]"]).models
    assert [model.search["n_layers"] for model in models.values()] == [[2, 4], [7]]

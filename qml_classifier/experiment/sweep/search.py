"""Which settings to try. A search yields a batch of them and is sent their scores, until it ends."""

from collections.abc import Generator, Mapping, Sequence
from itertools import product
from typing import Any

import optuna

from qml_classifier.experiment.sweep.space import ModelSearch, Range

Setting = dict[str, Any]
Search = Generator[list[Setting], list[float | None], None]


def grid(space: Mapping[str, Sequence[Any]]) -> Search:
    """Every combination, with the last key changing fastest."""
    yield [dict(zip(space, values, strict=True)) for values in product(*space.values())]


def tpe(model: ModelSearch, n_trials: int, seed: int) -> Search:
    """Optuna's tree-structured Parzen estimator.

    Whole batches are asked for and told in order. So the settings depend on the seed and the scores alone, and
    not on the workers or on which trial ends first, and replaying recorded scores restores the sampler.
    """
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    optuna.logging.set_verbosity(verbosity)
    for start in range(0, n_trials, model.parallel):
        trials = [study.ask() for _ in range(min(model.parallel, n_trials - start))]
        scores = yield [{key: _suggest(trial, model, key) for key in model.search} for trial in trials]
        for trial, score in zip(trials, scores, strict=True):
            study.tell(trial, score or 0.0)  # The sampler ignores a failed trial, and would go there again.


def _suggest(trial: optuna.Trial, model: ModelSearch, key: str) -> Any:
    values = model.search[key]
    if not isinstance(values, Range):  # By position, because Optuna takes no lists or mappings as choices.
        return values[trial.suggest_categorical(key, range(len(values)))]
    suggest = trial.suggest_int if model.is_whole(key) else trial.suggest_float
    return suggest(key, values.low, values.high, log=values.log)

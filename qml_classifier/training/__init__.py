"""The one training loop, with its optimizers and callbacks."""

from qml_classifier.training.callbacks import Callback, EarlyStopping, ProgressBar, Run
from qml_classifier.training.checkpoint import Checkpoint
from qml_classifier.training.loop import TrainingResult, train
from qml_classifier.training.options import TrainingOptions

__all__ = [
    "Callback",
    "Checkpoint",
    "EarlyStopping",
    "ProgressBar",
    "Run",
    "TrainingOptions",
    "TrainingResult",
    "train",
]

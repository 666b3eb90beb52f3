"""Importing the package changes nothing that its user can see."""

import subprocess
import sys

CHECK = """
import importlib, logging, os, pkgutil, random, signal, warnings
import matplotlib, numba, numpy, optuna, pandas, pennylane, sklearn, torch

def state():
    return {
        "torch": (torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "sklearn": sklearn.get_config(),
        "pennylane": (pennylane.StatePrep.__init__, pennylane.capture.enabled()),
        "logging": (logging.root.level, list(logging.root.handlers), optuna.logging.get_verbosity()),
        "process": (dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT)),
        "warnings": [each for each in warnings.filters if each[1] is None and each[3] is None],
    }

before = state()
import qml_classifier
for module in pkgutil.walk_packages(qml_classifier.__path__, "qml_classifier."):
    if ".gpu." not in module.name:  # Those need Triton, and only CUDA tensors load them.
        importlib.import_module(module.name)
print([name for name, value in state().items() if value != before[name]])
"""


def test_importing_every_module_leaves_global_state_alone():
    result = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")

"""Draws shots on the device, and reads them with the kernels' own measurements."""

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine.gpu.arrays import Device
from qml_classifier.engine.program import Amplitudes, Measure, Program
from qml_classifier.engine.simulator import Backend, Exact


class DeviceShots:
    """See `qml_classifier.engine.sampling.Shots`."""

    def __init__(self, backend: Backend, arrays: Device, measure: Measure, n_columns: int) -> None:
        n_wires = len(measure.wires)
        # Measuring the state whose probabilities are the frequencies gives this basis's columns, and 0 for others.
        state = Amplitudes(n_wires, True, False, np.arange(2**n_wires), pad=0.0, normalize=False)
        program = Program(n_wires, (state,), (measure.renumbered(measure.wires.index),), (), n_columns)
        self._reader, self._arrays = Exact(program, backend, np.dtype(float), arrays), arrays

    def generator(self, seed: int) -> torch.Generator:
        device = self._arrays.device
        if self._arrays.is_capturing():  # A graph advances this generator, so each replay draws new shots.
            return torch.cuda.default_generators[device.index]
        return torch.Generator(device).manual_seed(seed)

    def estimate(self, generator: torch.Generator, chances: Tensor, shots: int, columns: Tensor) -> None:
        roots = (multinomial(chances.double(), shots, generator) / shots).sqrt()
        columns += self._reader.forward(roots, roots.new_empty(0), keep=False)[0].T


def multinomial(chances: Tensor, shots: int, generator: torch.Generator) -> Tensor:
    """Counts for rows of `2**k` weights. Each bit splits the counts so far, at one cost for any `shots`."""
    levels = [chances]
    while levels[-1].shape[1] > 1:
        levels.append(levels[-1].unflatten(1, (-1, 2)).sum(2))
    whole = levels.pop()
    counts = torch.full_like(whole, shots)
    for halves in reversed(levels):
        left = torch.binomial(counts, (halves[:, ::2] / whole).nan_to_num(0.0), generator)
        counts, whole = torch.stack([left, counts - left], 2).flatten(1), halves
    return counts

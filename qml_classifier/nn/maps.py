"""The classical ends of a variational model: from features to angles, and from measurements to logits.

Each computes in the dtype of its input, and `reset_parameters` draws from torch's generator.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from qml_classifier.nn.tensors import fill_normal

_START_GAIN = 0.5  # The standard deviation of a starting angle, over standardised rows.
_LOGIT_SCALE = 4.0  # Lets an expectation in [-1, 1] give a confident probability with a weight of 1.


class Affine(nn.Module):
    """A `weight` and a `bias`."""

    def __init__(self, weight_shape: tuple[int, ...], bias_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(weight_shape))
        self.bias = nn.Parameter(torch.zeros(bias_shape))

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self._reset_weight()
        self.bias.zero_()

    def penalty(self) -> Tensor:
        """What weight decay acts on."""
        return self.weight.square().sum()

    def _reset_weight(self) -> None:
        raise NotImplementedError


class DressedAngles(Affine):
    r"""$(\pi / 2) \tanh(W x + b)$. The angles are bounded, so they cannot wrap round."""

    def __init__(self, n_features: int, n_angles: int) -> None:
        super().__init__((n_angles, n_features), (n_angles,))

    def forward(self, x: Tensor) -> Tensor:
        return math.pi / 2 * linear(x, self.weight.to(x), self.bias.to(x)).tanh()

    def penalty(self) -> Tensor:
        # An angle adds up all the features, so each of many must weigh less for it not to saturate.
        return self.weight.shape[1] * super().penalty()

    def _reset_weight(self) -> None:
        fill_normal(self.weight, _START_GAIN / math.sqrt(self.weight.shape[1]))


class ScaledAngles(Affine):
    """`w * x + b` for each upload, shape `(..., n_uploads * n_angles)`.

    Features are dealt to an upload's angles in turn. Fewer are repeated, and more share an angle by adding up.
    """

    def __init__(self, n_features: int, n_angles: int, n_uploads: int) -> None:
        super().__init__((n_uploads, max(n_features, n_angles)), (n_uploads, n_angles))

    def forward(self, x: Tensor) -> Tensor:
        # As one product with a matrix of angles by features, which needs no array of every row's terms.
        weight, (n_uploads, n_angles), n_features = self.weight.to(x), self.bias.shape, x.shape[-1]
        terms = torch.arange(weight.shape[1], device=x.device)
        places = terms % n_angles * n_features + terms % n_features
        matrix = weight.new_zeros(n_uploads, n_angles * n_features).index_copy(1, places, weight)
        return linear(x, matrix.view(-1, n_features), self.bias.to(x).flatten())

    def _reset_weight(self) -> None:
        fill_normal(self.weight, _START_GAIN * math.sqrt(self.bias.shape[1] / self.weight.numel()))


class LinearHead(Affine):
    """Logits $W (g m) + b$. The fixed $g$ is 4 times `gain`, which makes up for small measurements $m$."""

    def __init__(self, n_outputs: int, n_classes: int, gain: float) -> None:
        super().__init__((n_classes, n_outputs), (n_classes,))
        self.gain = _LOGIT_SCALE * gain

    def forward(self, measured: Tensor) -> Tensor:
        return linear(measured, self.gain * self.weight.to(measured), self.bias.to(measured))

    def _reset_weight(self) -> None:
        fill_normal(self.weight, 0.5 / math.sqrt(self.weight.shape[1]))


class DirectHead(Affine):
    """Logits $4 s_k m_k + b_k$. Two classes share one measurement, with opposite signs."""

    def __init__(self, n_classes: int) -> None:
        super().__init__((n_classes,), (n_classes,))

    def forward(self, measured: Tensor) -> Tensor:
        if measured.shape[-1] == 1:
            measured = torch.cat([measured, -measured], -1) / 2
        return _LOGIT_SCALE * self.weight.to(measured) * measured + self.bias.to(measured)

    def penalty(self) -> Tensor:
        # Towards the start, because at a scale of 0 the circuit would get no gradient.
        return (self.weight - 1).square().sum()

    def _reset_weight(self) -> None:
        self.weight.fill_(1)


class LogHead(DirectHead):
    r"""Logits $s_k \log(K p_k) + b_k$, where $p_k$ is the probability of class $k$'s run of basis states.

    Each of the $K$ classes has as many states as fit, and those left over at the end are ignored.
    """

    def forward(self, measured: Tensor, shots: int | None = None) -> Tensor:
        n_classes = len(self.bias)
        share = measured.shape[-1] // n_classes
        p = measured[..., : share * n_classes].unflatten(-1, (n_classes, share)).sum(-1)
        return self.weight.to(p) * (n_classes * (p + probability_floor(shots))).log() + self.bias.to(p)


def probability_floor(shots: int | None) -> float:
    """An outcome that was never seen counts as half a shot, so its logarithm is finite."""
    return 0.5 / shots if shots else torch.finfo(torch.float32).eps

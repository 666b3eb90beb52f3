"""Amplitude encoding for circuits that run through PennyLane, with checks of its norms and gradients."""

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine import memory
from qml_classifier.engine.autograd import under_torch_func
from qml_classifier.engine.encoding import norms_of
from qml_classifier.engine.frontend.patches import Prepared
from qml_classifier.engine.validation import check_finite


def encode_amplitudes(norms: list[tuple[Tensor, bool]], prepared: Prepared) -> Prepared:
    """Pad and normalise under autograd, at any scale. The norm is appended to `norms` if it has to be checked."""
    values, n_wires, pad, normalize, validate = prepared
    memory.require_states(n_wires, 8)
    state = torch.as_tensor(values)
    state = state.to(torch.complex128 if state.is_complex() or np.iscomplexobj(pad) else torch.float64)
    if padding := 2**n_wires - state.shape[-1]:
        state = torch.cat(
            [state, torch.full((*state.shape[:-1], padding), pad, dtype=state.dtype, device=state.device)], -1
        )
    if normalize or validate:
        peak = state.detach().abs().amax(-1, keepdim=True).clamp_min(torch.finfo(torch.float64).tiny)
        scaled = state / peak
        norm = torch.linalg.vector_norm(scaled, dim=-1, keepdim=True)
        norms.append(((peak * norm.detach()).amin(), normalize))
        state = scaled / norm if normalize else state
    return Prepared(state if isinstance(values, Tensor) else state.numpy(), n_wires, None, False, False)


def check_norms(norms: Tensor, normalize: bool) -> None:
    if not under_torch_func():
        check_finite(column := norms.reshape(-1, 1).numpy(force=True), 0, [0])
        norms_of(column, 0.0, normalize)


class GradientGuard:
    """Raises an error for a NaN gradient from a finite cotangent, if `is_active`."""

    def __init__(self) -> None:
        self.is_active = self._is_cotangent_finite = False

    def watch(self, tensor: Tensor) -> Tensor:
        if not (tensor.requires_grad and torch.is_grad_enabled()) or under_torch_func():
            return tensor
        view = tensor.view_as(tensor)
        view.register_hook(self._check_gradient)
        return view

    def finish(self, outputs: Tensor) -> Tensor:
        if self.is_active and outputs.requires_grad and not under_torch_func():
            outputs.register_hook(
                lambda cotangent: setattr(self, "_is_cotangent_finite", cotangent.isfinite().all())
            )
        return outputs

    def _check_gradient(self, gradient: Tensor | None) -> None:
        if self._is_cotangent_finite and gradient is not None and not gradient.isfinite().all():
            raise RuntimeError(
                "PennyLane gave a NaN gradient for this circuit. It decomposes a state preparation on wires that are "
                "already in use into angles, which have no gradient at an amplitude of 0. Prepare the state first."
            )

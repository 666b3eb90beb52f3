"""Runs a circuit whose program is not cached, by calling its quantum function for every batch."""

import contextlib
import enum
from collections.abc import Callable

from torch import Tensor

from qml_classifier.engine.delegated import Delegated
from qml_classifier.engine.encoding import BadRow
from qml_classifier.engine.program import Untraceable
from qml_classifier.engine.relowering import Relowering
from qml_classifier.engine.tracing import MUTATION_REASON, RANDOM_REASON, TraceResult


class Strategy(enum.IntEnum):
    """From the fastest to the most general."""

    RELOWERED = enum.auto()
    BROADCAST = enum.auto()
    ROW_BY_ROW = enum.auto()


class UncachedExecutor:
    """Uses the fastest strategy that has not failed on this function.

    Attributes:
        guards: Only to notice that a call changed the values that it read. The owner keeps them current.
        reason: Why no faster strategy applies.
    """

    def __init__(self, result: TraceResult, relowering: Relowering, delegated: Delegated) -> None:
        self.relowering, self._delegated, self._call_device = relowering, delegated, result.call_device
        self.guards, self.reason = result.guards, result.reason
        self.strategy = Strategy.RELOWERED if result.may_compile or result.compiled else Strategy.BROADCAST
        if result.is_stateful:
            self.strategy = Strategy.ROW_BY_ROW

    def __call__(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        rows, weights = inputs.to(self._call_device), [weight.to(self._call_device) for weight in weights]
        if not len(rows):
            return self._delegated.compute_empty_outputs(rows, weights).to(inputs.device)
        # PennyLane starts its state on torch's default device, whichever device the parameters are on.
        with contextlib.nullcontext() if rows.is_cpu else rows.device:
            previous = self.strategy, self.reason
            try:
                return self._prepare(rows, weights)().to(inputs.device)
            except Exception:  # An error of the function itself says nothing about the faster strategies.
                self.strategy, self.reason = previous
                raise

    def probe(self, rows: Tensor, weights: list[Tensor]) -> None:
        """Select the strategy on placeholder values, without running a circuit."""
        with contextlib.suppress(Exception):  # The function may reject them.
            self._prepare(rows.to(self._call_device), [weight.to(self._call_device) for weight in weights])

    def _prepare(self, rows: Tensor, weights: list[Tensor]) -> Callable[[], Tensor]:
        strategy, reason = self.strategy, self.reason
        while strategy is not Strategy.ROW_BY_ROW:
            executor = self.relowering if strategy is Strategy.RELOWERED else self._delegated
            states = self.guards.read_random_states()
            try:
                run = executor.prepare(rows, weights)
            except (BadRow, MemoryError):
                raise
            except Untraceable as obstacle:
                strategy, reason = Strategy(strategy + 1), str(obstacle)
                continue
            except Exception:
                # Either `vmap` cannot run the function, or the call for one row raises this again.
                strategy = Strategy.ROW_BY_ROW
                continue
            if not self.guards.hold():
                strategy, reason = Strategy.ROW_BY_ROW, MUTATION_REASON
            elif self.guards.read_random_states() != states:
                strategy, reason = Strategy.ROW_BY_ROW, RANDOM_REASON
            else:
                break
        else:
            run = self._delegated.prepare_rows(rows, weights)
        self.strategy, self.reason = strategy, reason
        return run

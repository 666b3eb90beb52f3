"""Which class wins, by one rule wherever probabilities become a label."""

from typing import Any

from numpy.typing import NDArray

_TIE_DECIMALS = 12


def most_probable(probabilities: NDArray) -> Any:
    """The position of the largest along the last axis. Of those equal but for rounding errors, the first."""
    return probabilities.round(_TIE_DECIMALS).argmax(axis=-1)

"""Whether a PennyLane device was given a seed."""

from typing import Any

import numpy as np

_MAX_DRAWN_SEEDS = {"default.qubit": 10**7, "default.mixed": 10**7}
"""Without `seed`, a simulator draws one from NumPy's global generator: below this, or else below 2**31."""
_MAX_LITERAL_SEED = 10**5
_MAX_GIVEN_SEED = 2**64
"""With `seed=None` NumPy takes 128 bits from the system."""


def find_own_seed(device: Any) -> int | None:
    """The integer that `device` was seeded with, or None if its shots should follow torch's generator.

    A device does not record whether its seed was given or drawn. One of up to five digits counts as given, unless
    NumPy's global generator has just produced it. A longer one that the device could have drawn counts as drawn.
    """
    generator = getattr(device, "_rng", None)
    if not isinstance(generator, np.random.Generator):
        return None
    seed = getattr(generator.bit_generator.seed_seq, "entropy", None)
    if not isinstance(seed, int | np.integer):
        return None
    max_drawn = _MAX_DRAWN_SEEDS.get(device.name, 2**31)
    is_given = max_drawn <= seed < _MAX_GIVEN_SEED or (seed < _MAX_LITERAL_SEED and not _was_drawn(seed))
    return int(seed) if is_given else None


def _was_drawn(seed: Any) -> bool:
    """Whether `seed` is among the outputs of the global generator's current block, which `randint` masks to 24 bits."""
    state: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    if state["bit_generator"] != "MT19937":
        return False
    replay, position = np.random.MT19937(0), state["state"]["pos"]
    replay.state = {"bit_generator": "MT19937", "state": {"key": state["state"]["key"], "pos": 0}}
    # A generator that was just seeded is at the end of a block that holds the seed itself, and has produced nothing.
    return position < len(state["state"]["key"]) and seed in replay.random_raw(position) % 2**24

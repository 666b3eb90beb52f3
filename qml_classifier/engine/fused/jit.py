"""How the kernel's functions are compiled.

All are inlined into one function: Numba passes each array as seven words, so a call with the plan and the
working memory would cost more than a small gate. None allocates, so their arrays need no reference counts.
"""

from typing import Any

import numba

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

routine: Any = numba.njit(_nrt=False, **_OPTIONS)
"""The one function that the others are inlined into."""

inlined: Any = numba.njit(_nrt=False, forceinline=True, **_OPTIONS)

expanded: Any = numba.njit(inline="always", **_OPTIONS)
"""Inlined before typing, which lets it return a slice of an array. That is slower to compile."""

"""The fused back end: one Numba kernel that interprets any program, with rows as vector lanes."""

"""The default back end: lightning.qubit's gate kernels on a register with the rows folded in."""

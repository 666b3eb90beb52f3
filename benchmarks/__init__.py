"""Training-step benchmarks against other simulators: `make bench ARGS=--help`."""

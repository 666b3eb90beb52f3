# Runs only the installation of uv. uv then finds or downloads the Python of .python-version.
PYTHON ?= python3
BIN := .venv/bin

LOCAL_UV := .venv-uv/bin/uv
UV := $(if $(shell command -v uv),uv,$(LOCAL_UV))
UV_PREREQUISITE := $(filter $(LOCAL_UV),$(UV))
# pip compiles by default. Otherwise importing autograd, which PennyLane pins, gives a SyntaxWarning.
INSTALL = $(UV) pip install --quiet --compile-bytecode --python $(@D)
ENVIRONMENTS := .venv .venv-peers .venv-tensorcircuit .venv-qulacs .venv-jax

.PHONY: setup demo test lint install-check bench gpu

setup: .venv/installed

# Outside the checkout, because a pyenv shim fails where .python-version names a version that pyenv lacks.
# Debian's python3 may have pip but no venv.
$(LOCAL_UV):
	cd / && if $(PYTHON) -m venv --clear "$(CURDIR)/.venv-uv" > /dev/null 2>&1; \
	then set -- "$(CURDIR)/.venv-uv/bin/python" -m pip install; \
	else set -- $(PYTHON) -m pip install --upgrade --target "$(CURDIR)/.venv-uv"; fi \
	&& "$$@" --quiet --disable-pip-version-check --constraint "$(CURDIR)/constraints.txt" uv

$(ENVIRONMENTS:=/pyvenv.cfg): .python-version | $(UV_PREREQUISITE)
	$(UV) venv --quiet --clear $(VENV_OPTIONS) $(@D)

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt | $(UV_PREREQUISITE)
	$(INSTALL) --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/qmlc run experiments/wine.yaml

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pennylane-lightning has no binary for Python 3.15, so this also tests the fallback to the fused back end.
install-check: | $(UV_PREREQUISITE)
	.ci/install-check wheel 3.15

# Two workers with a thread each. Tests of threading set their own count.
test: setup
	$(MAKE) --jobs 2 lint install-check
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The peers get environments of their own, so that they cannot change the product's.
.venv-peers/installed: .venv-peers/pyvenv.cfg benchmarks/peers.txt | $(UV_PREREQUISITE)
	$(INSTALL) --requirement benchmarks/peers.txt
	touch $@

.venv-tensorcircuit/installed: .venv-tensorcircuit/pyvenv.cfg benchmarks/peers-tensorcircuit.txt | $(UV_PREREQUISITE)
	$(INSTALL) --requirement benchmarks/peers-tensorcircuit.txt
	touch $@

.venv-qulacs/pyvenv.cfg: VENV_OPTIONS := --no-project --python 3.13
.venv-qulacs/installed: .venv-qulacs/pyvenv.cfg benchmarks/peers-qulacs.txt | $(UV_PREREQUISITE)
	$(INSTALL) --requirement benchmarks/peers-qulacs.txt
	touch $@

bench: setup .venv-peers/installed .venv-tensorcircuit/installed .venv-qulacs/installed
	$(BIN)/python -m benchmarks $(ARGS)

.venv-jax/installed: .venv-jax/pyvenv.cfg benchmarks/peers-gpu.txt benchmarks/peers-tensorcircuit.txt | $(UV_PREREQUISITE)
	$(INSTALL) --requirement benchmarks/peers-gpu.txt
	touch $@

# Name Pythons that already have the packages, and nothing is installed.
GPU_PYTHON ?= $(BIN)/python
JAX_PYTHON ?= .venv-jax/bin/python

gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),setup)
	$(GPU_PYTHON) -m benchmarks.gpu --check
	$(GPU_PYTHON) -m pytest tests/engine tests/devices tests/test_layer.py -k "gpu or cuda"
	$(if $(filter .venv-jax/bin/python,$(JAX_PYTHON)),$(MAKE) .venv-jax/installed)
	$(GPU_PYTHON) -m benchmarks.gpu --jax-python $(JAX_PYTHON) $(ARGS)

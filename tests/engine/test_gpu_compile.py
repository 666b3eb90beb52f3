"""The GPU kernels compile for real GPUs, by way of the host code's own launches. No device is needed.

Each test starts a new process, since one that interprets kernels cannot also compile them.
`python -m tests.engine.test_gpu_compile 90 float32:8 float64:20` prints what each kernel uses.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

triton = pytest.importorskip("triton", reason="needs Triton")

ROOT, MODULE = Path(__file__).parents[2], "tests.engine.test_gpu_compile"
MOST_SHARED_BYTES = 48 * 2**10  # What every GPU gives a block.


class Driver:
    """Stands in for the CUDA driver: Triton compiles for `arch`, and launches are noted instead of run."""

    def __init__(self, arch):
        self.arch, self.utils, self.launches, self.kernels = arch, self, [], []

    def get_current_target(self):
        return triton.backends.compiler.GPUTarget("cuda", self.arch, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return "the current stream"

    def get_device_properties(self, device):
        return {"max_shared_mem": MOST_SHARED_BYTES}

    def load_binary(self, name, cubin, shared, device):
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(cubin)
            usage, code = (
                subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, flag, file.name], text=True)
                for flag in ("-res-usage", "-sass")
            )
        registers, stack = (int(re.search(rf"{key}:(\d+)", usage)[1]) for key in ("REG", "STACK"))
        counts = {
            key: len(re.findall(rf"\s{key}\b", code)) for key in ("BAR", "SHFL", "STL", "(?:ATOM.?|RED.?)")
        }
        self.kernels.append(
            {"name": name, "registers": registers, "stack": stack, "shared": shared}
            | dict(zip(("barriers", "shuffles", "local_stores", "atomics"), counts.values(), strict=True))
        )
        return "module", "function", registers, stack, 2**16 // registers

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, packed, details, enter, leave, *arguments):
            assert x > 0
            assert stream == self.get_current_stream(0)
            # A launch that skips Triton's dispatch has to pass what the kernel was compiled for.
            for (name, kind), argument in zip(source.signature.items(), arguments, strict=True):
                assert kind in ("constexpr", triton.runtime.jit.mangle_type(argument)), name
            self.launches.append(source.name)

        return launch


def main(arch, cases):
    """For each `dtype:qubits[:features]`, print the kernels that a step compiles, and later steps' launches."""
    driver = Driver(arch)
    triton.runtime.driver.set_active(driver)

    import pennylane as qml
    import torch

    import qml_classifier as qc
    from qml_classifier.engine import options

    options.KERNEL_DEVICES = ("cpu",)

    def layer_of(n_wires, depth, dtype):
        def circuit(inputs, w):
            qml.AngleEmbedding(inputs[:n_wires], range(n_wires))
            qml.StronglyEntanglingLayers(w, range(n_wires))
            return [qml.expval(qml.Z(wire)) for wire in range(n_wires)]

        qnode = qml.QNode(circuit, qml.device("default.qubit"))
        return qc.QuantumLayer(qnode, {"w": (depth, n_wires, 3)}, backend="fused").to(dtype)

    for case in cases:
        dtype_name, *sizes = case.split(":")
        dtype, n_wires, width = getattr(torch, dtype_name), int(sizes[0]), int(sizes[-1])
        start, layer = time.process_time() + os.times().children_user, layer_of(n_wires, 4, dtype)
        layer(torch.ones(3, width, dtype=dtype)).sum().backward()
        seconds = time.process_time() + os.times().children_user - start
        kernels, driver.kernels, driver.launches = driver.kernels, [], []
        layer(torch.ones(1, width, dtype=dtype)).sum().backward()
        launches = list(driver.launches)
        layer_of(n_wires, 1, dtype)(torch.ones(16, width, dtype=dtype)).sum().backward()
        assert not driver.kernels, "Another circuit or batch size compiled again."
        print(
            json.dumps({"case": case, "seconds": round(seconds, 1), "launches": launches, "kernels": kernels})
        )


@pytest.mark.parametrize(
    ("arch", "cases", "imports"),
    [
        (90, ["float32:4", "float32:10", "float64:13:5000"], "numba, triton"),
        (80, ["float32:8"], "triton, numba"),
    ],
)
def test_the_kernels_compile_without_spills_or_atomics_beside_numba(arch, cases, imports):
    # Each brings an LLVM of its own.
    by_numba = "assert numba.njit(lambda x: x + 1)(1) == 2"
    code = f"import {imports}; from {MODULE} import main; {by_numba}; main({arch}, {cases}); {by_numba}"
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    lines = run.stdout.splitlines()
    results = [json.loads(line) for line in lines]
    kernels = [kernel for result in results for kernel in result["kernels"]]
    assert {kernel["name"] for kernel in kernels} == {
        "validate_tables",
        "compose",
        "forward",
        "backward",
        "settle",
    }
    for kernel in kernels:
        assert kernel["atomics"] == 0
        if kernel["name"] in ("forward", "backward"):
            assert kernel["stack"] == 0, kernel
    if arch == 90:
        assert [result["launches"] for result in results[:2]] == [
            ["validate_tables", "compose", "forward", "backward", "settle"]
        ] * 2


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])

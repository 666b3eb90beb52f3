"""Time training steps on a GPU against the peers on the same GPU, and print Markdown tables.

The exit status is 1 if a cell is missing, gradients disagree, or a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks import compare, report, saving
from benchmarks.contenders import OUR_PYTHON, PEERS, ROOT, Contender, ours
from benchmarks.runner import Missing, Results, Runner
from benchmarks.workloads import WORKLOADS

TARGET_SPEEDUPS = {"reup4": 10, "hybrid8": 10, "mnist10": 10, "wide16": 3, "wide20": 3}
WIDE_QUBITS = 16  # From this width on, a workload keeps its own row count.
PEER_NAMES = ("default-torch", "tensorcircuit")
OURS = ours("fused")
GRAPH_NAME = f"{OURS.name}, CUDA graph"
TARGET_FIRST_SECONDS = 10


def gpu_name() -> str | None:
    """Ask in another process, so that this one holds none of the GPU's memory."""
    code = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"
    return subprocess.check_output([OUR_PYTHON, "-c", code], text=True).strip() or None


def contenders(device: str, jax_python: Path) -> list[Contender]:
    def moved(contender: Contender, python: Path, **extra: bool) -> Contender:
        return replace(
            contender,
            python=python,
            settings=lambda workload: [
                each | {"on": device} | extra for each in contender.settings(workload)
            ],
            hopeless=lambda _: False,
        )

    pennylane, tensorcircuit = (PEERS[name] for name in PEER_NAMES)
    # Which contraction order wins on a GPU is not known, so all are tried at every width.
    orders = [{"contractor": "greedy", "preprocessing": merge} for merge in (False, True)]
    tensorcircuit = replace(tensorcircuit, settings=lambda _: [{"contractor": "plain-experimental"}, *orders])
    eager = [moved(pennylane, OUR_PYTHON), moved(tensorcircuit, jax_python), moved(OURS, OUR_PYTHON)]
    graphed = replace(moved(OURS, OUR_PYTHON, graph=True), name=GRAPH_NAME)
    return [*eager, graphed] if device == "cuda" else eager


def failures(results: Results, targets: Mapping[str, float]) -> Iterator[str]:
    for pair in compare.disagreements(results):
        yield f"gradients disagree on {pair}"
    for workload, row in results.items():
        yield from (
            f"{workload}: no result for {name}" for name, cell in row.items() if isinstance(cell, Missing)
        )
        if workload in targets and (ratio := compare.speedup(row, OURS.name, PEER_NAMES)) is not None:
            if ratio < targets[workload]:
                yield f"{workload}: {report.number(ratio)}x the fastest peer, not {targets[workload]}x"
            if (first := compare.measured(row)[OURS.name].first_seconds) > TARGET_FIRST_SECONDS:
                yield f"{workload}: the first step took {first:.1f} s, over {TARGET_FIRST_SECONDS} s"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    jax_python = ROOT / ".venv-jax" / "bin" / "python"
    add(
        "--jax-python",
        type=Path,
        default=jax_python,
        metavar="FILE",
        help="a Python with JAX and TensorCircuit-NG",
    )
    add("--workloads", nargs="+", choices=TARGET_SPEEDUPS, default=list(TARGET_SPEEDUPS), metavar="NAME")
    add("--rows", type=int, default=4096, help="in each batch of a narrow workload (default: 4096)")
    add("--quick", action="store_true", help="short timings, and one setting for each peer")
    saving.add_json_option(parser)
    add("--check", action="store_true", help="only check that there is a GPU")
    add(
        "--dry-run",
        action="store_true",
        help="run everything on the CPU, without targets, to test the harness",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    gpu = "none, so this is a dry run on the CPU" if args.dry_run else gpu_name()
    if gpu is None:
        print(
            "No GPU: torch sees no CUDA device. This needs an NVIDIA GPU and a CUDA build of torch.",
            file=sys.stderr,
        )
        return 1
    if args.check:
        return 0

    jax_python = Path(shutil.which(args.jax_python) or args.jax_python).absolute()
    machine = {"GPU": gpu} | report.machine({"Ours": OUR_PYTHON, "TensorCircuit": jax_python})
    print(*(f"- {label}: {facts}" for label, facts in machine.items()), sep="\n", flush=True)
    runner = Runner(0.3 if args.quick else 1.5, 600, 0.75 * psutil.virtual_memory().available, args.quick)
    everyone, results = contenders("cpu" if args.dry_run else "cuda", jax_python), {}
    targets = {}
    for name in args.workloads:
        workload = WORKLOADS[name]
        workload = workload.with_rows(args.rows if workload.n_qubits < WIDE_QUBITS else workload.rows)
        if not args.dry_run:
            targets[workload.name] = TARGET_SPEEDUPS[name]
        with TemporaryDirectory() as cache:  # So that each first step includes compiling all of its kernels.
            results |= replace(runner, environment={"TRITON_CACHE_DIR": cache}).run([workload], everyone)

    def format_speedups(name: str) -> list[str]:
        return [
            report.against_target(compare.speedup(row, name, PEER_NAMES), targets.get(workload))
            for workload, row in results.items()
        ]

    times, first_calls, _host_memory = report.measurement_tables(results, PEER_NAMES)
    lines = [[each.name, *format_speedups(each.name)] for each in everyone if each.name not in PEER_NAMES]
    speedups = report.table("Speed-up over the fastest peer", ["", *results], lines)
    print("\n## GPU", times, first_calls, speedups, report.notes(results), sep="\n\n")
    saving.save(args.json, machine, {"gpu": results})
    problems = list(failures(results, targets))
    for problem in problems:
        print(f"Failed: {problem}", file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())

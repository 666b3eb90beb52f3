"""Time training steps against other simulators, check the gradients, and print Markdown tables.

Progress goes to stderr. The exit status is 1 if any two gradients disagree.
"""

import argparse
import sys
from collections.abc import Callable, Collection, Sequence

import psutil

from benchmarks import compare, report, saving
from benchmarks.contenders import (
    BACKENDS,
    OUR_PYTHON,
    PEER_PYTHON,
    PEERS,
    QULACS_PYTHON,
    TENSORCIRCUIT_PYTHON,
)
from benchmarks.runner import Runner
from benchmarks.suites import (
    Selection,
    accuracy,
    bayes,
    defaults,
    diagnostics,
    fit,
    gram,
    parity,
    peak,
    product,
    scaling,
    shift,
    speed,
    sweep,
)
from benchmarks.workloads import WORKLOADS

SUITES = {
    "speed": speed,
    "scaling": scaling,
    "peak": peak,
    "shift": shift,
    "parity": parity,
    "bayes": bayes,
    "gram": gram,
    "fit": fit,
    "accuracy": accuracy,
    "defaults": defaults,
    "sweep": sweep,
    "product": product,
    "diagnostics": diagnostics,
}


def _names(known: Collection[str], allow_none: bool) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if allow_none and text == "none" else list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    for flag, known, default, allow_none in (
        ("--suites", SUITES, ["speed"], False),
        ("--workloads", WORKLOADS, None, False),
        ("--models", product.CASES, None, False),
        ("--peers", PEERS, list(PEERS), True),
        ("--backends", BACKENDS, BACKENDS, True),
    ):
        choices = ", ".join(known) + ("; or none" if allow_none else "")
        add(flag, type=_names(known, allow_none), default=default, metavar="A,B", help=f"any of {choices}")
    add("--quick", action="store_true", help="small workloads, short timings, one setting for each peer")
    add("--all", action="store_true", help="also run the slow cells that are skipped as hopeless")
    saving.add_json_option(parser)
    add("--time-limit", type=float, default=300, metavar="SECONDS", help="for each process (default: 300)")
    add("--memory-limit", type=float, metavar="GIB", help="for each process (default: 75%% of what is free)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    memory = 2**30 * args.memory_limit if args.memory_limit else 0.75 * psutil.virtual_memory().available
    runner = Runner(0.3 if args.quick else 1.5, args.time_limit, memory, args.quick, everything=args.all)
    selection = Selection(args.workloads, args.peers, args.backends, args.models)

    peer_pythons = {PEERS[name].python for name in args.peers}
    pythons = {"PennyLane": PEER_PYTHON, "TensorCircuit": TENSORCIRCUIT_PYTHON, "Qulacs": QULACS_PYTHON}
    pythons = {label: python for label, python in pythons.items() if python in peer_pythons}
    machine = report.machine({"Ours": OUR_PYTHON} | pythons)
    print(*(f"- {label}: {facts}" for label, facts in machine.items()), sep="\n", flush=True)
    suites = {}
    for name in args.suites:
        suites[name], tables = SUITES[name].run(runner, selection)
        print(f"\n## {name.title()}", *tables, report.notes(suites[name]), sep="\n\n", flush=True)
        saving.save(args.json, machine, suites)
    return int(any(compare.disagreements(results) for results in suites.values()))


if __name__ == "__main__":
    sys.exit(main())

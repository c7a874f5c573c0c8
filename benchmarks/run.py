"""Time salyap beside its peers, and print the tables of docs/speed.md.

pip install ".[benchmark]" && python benchmarks/run.py [--quick] [PART ...]
"""

import argparse
import os
import platform

import calls
import cold
import jax
import lyapunov
import proofs
import simulation
from harness import compare

PARTS = {
    "simulation": lambda quick: compare(simulation.cases(quick)),
    "lyapunov": lambda quick: compare(lyapunov.cases(quick)),
    "cold": lambda quick: compare(cold.cases(quick)),
    "proofs": proofs.print_proofs,
    "calls": calls.print_calls,
    "growth": calls.print_growth,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller jobs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    jax.config.update("jax_enable_x64", True)
    machine = f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {machine}")
    for part in options.parts or PARTS:
        PARTS[part](options.quick)

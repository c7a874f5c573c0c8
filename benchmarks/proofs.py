"""Time the proof of (F3) for −θ + W·tanh(Uθ + b) on all of R^d: python benchmarks/proofs.py"""

import argparse
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

from salyap.hypotheses.proofs import prove
from salyap.system import System


def tanh_network(dim, seed, gain):
    """Dense W and U with ‖W‖·‖U‖ = gain."""
    rng = np.random.default_rng(seed)
    W, U = (m / np.linalg.norm(m, 2) for m in rng.normal(size=(2, dim, dim)))
    W, b = gain * W, rng.normal(size=dim)
    return lambda theta: -theta + W @ jnp.tanh(U @ theta + b)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dims", type=int, nargs="+", default=[6, 100])
    parser.add_argument("--gain", type=float, default=0.95, help="‖W‖·‖U‖")
    parser.add_argument("--repeats", type=int, default=5, help="networks drawn for each d")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print("    d  proved  least γ  first root s  proof s: median  worst")
    for dim in options.dims:
        verdicts, roots, proofs = [], [], []
        for seed in range(options.repeats):
            start = time.perf_counter()
            system = System(tanh_network(dim, seed, options.gain), guess=np.zeros(dim))
            jax.block_until_ready(system.root)
            found = time.perf_counter()
            verdicts.append(prove(system, "F3"))
            proofs.append(time.perf_counter() - found)
            roots.append(found - start)
        gamma = min(verdict.constants.get("gamma", np.nan) for verdict in verdicts)
        count = f"{sum(map(bool, verdicts))}/{len(verdicts)}"
        print(
            f"{dim:5d}  {count:>6}  {gamma:7.3f}  {roots[0]:12.2f}  "
            f"{statistics.median(proofs):15.3f}  {max(proofs):5.3f}"
        )


if __name__ == "__main__":
    main()

"""`salyap demo`: the main job on a built-in field."""

import numpy as np

import salyap
from salyap.verdict.console import printable


def _show(value: object) -> None:
    print(printable(str(value)), flush=True)


def run_demo() -> None:
    system = salyap.gallery.soft_radial(3)
    _show("f(θ) = −θ − θ/√(1 + ‖θ‖²) on R³\n\n1. Does SA converge?\n")
    _show(salyap.verify(system))

    V = salyap.converse(system)
    _show(f"\n2. Theorem 6, for V of (30) with κ = {V.kappa:.3g} and T = {V.horizon:.3g}\n")
    _show(salyap.verify_lyapunov(system, V))

    experiment = salyap.Experiment(
        system,
        theta0=np.ones(3),
        schedule=salyap.PowerLaw(gain=1.0, offset=10.0, exponent=0.75),
        noise=salyap.Gaussian(0.5),
    )
    _show("\n3. 4,096 runs with α_t = (t + 10)^-0.75 and Gaussian noise\n")
    runs = salyap.simulate(experiment, steps=100_000, runs=4096, key=0)
    theory = salyap.predict(experiment, steps=100_000)
    _show(f"{'step':>8}  {'E‖θ−θ*‖²':>10}  {'bound':>10}")
    for k in np.flatnonzero(np.isin(runs.times, 10 ** np.arange(6))):
        _show(f"{runs.times[k]:>8,}  {runs.mse[k]:>10.3g}  {theory.mse_bound[k]:>10.3g}")

"""Every public call, cold and warm, and how its cost grows with the job."""

import jax
import numpy as np
from harness import figure, print_head, print_row, timed, warm
from problems import KINDS, field, points

import salyap

SIZES = [*((kind, 2) for kind in KINDS), ("tanh", 16), ("data", 16), ("tanh", 100)]
SCHEDULE = salyap.PowerLaw(1.0, 10.0, 0.75)


def system_of(kind, dim):
    return salyap.System(field(kind, dim), guess=np.ones(dim))


def experiment_of(system, schedule=SCHEDULE):
    return salyap.Experiment(system, np.ones(system.dim), schedule, salyap.Gaussian(0.5))


def workflow(kind, dim):
    """Seconds for each call, in the order in which a user makes them on a new system."""
    times = {}

    def measured(name, call):
        times[name], result = timed(call)
        return result

    system = system_of(kind, dim)
    measured("root", lambda: system.root)
    measured("verify", lambda: salyap.verify(system))
    V = measured("converse", lambda: salyap.converse(system))
    measured("V.hessian, 100 points", lambda: V.hessian(points(100, dim)))
    measured("verify_lyapunov", lambda: salyap.verify_lyapunov(system, V))
    # Explicit steps must be shorter than the fastest time constant.
    gain = 1e-5 if kind == "stiff" else 1.0
    experiment = experiment_of(system, salyap.PowerLaw(gain, 10.0, 0.75))
    measured("predict", lambda: salyap.predict(experiment, 10_000))
    measured("simulate, 256 runs", lambda: salyap.simulate(experiment, 10_000, 256, progress=False))
    return times


def print_calls(quick):
    """Cold is with no compiled code. Warm is a new system of the same form, with no verdicts."""
    for row, (kind, dim) in enumerate(SIZES[:1] if quick else SIZES):
        jax.clear_caches()
        cold, again = workflow(kind, dim), workflow(kind, dim)
        if not row:
            print_head("Seconds, cold / warm", *cold)
        print_row(f"{kind}, d = {dim}", *(f"{cold[c]:.2f} / {again[c]:.2f}" for c in cold))
    if not quick:
        seconds, _ = timed(lambda: salyap.verify(system_of("affine", 2000)))
        print(f"\n`verify` of an affine f with d = 2,000: {seconds:.0f} s")


def print_growth(quick):
    def hessians(dim=2, count=4096, wrap=lambda call: call):
        call = wrap(salyap.converse(system_of("tanh", dim), kappa=0.125, horizon=2.0).hessian)
        batch = points(count, dim)
        return lambda: call(batch)

    def runs(dim=2, steps=10_000, count=1024):
        experiment = experiment_of(system_of("tanh", dim))
        return lambda: salyap.simulate(experiment, steps, count, progress=False)

    jobs = {
        "V.hessian, 4,096 points; 10x the points": lambda k: hessians(count=4096 * k),
        "the same inside `jit`": lambda k: hessians(count=4096 * k, wrap=jax.jit),
        "V.hessian, one point; ten": lambda k: hessians(count=k),
        "V.hessian, d = 4, 256 points; d = 40 (d³ is 1,000x)": lambda k: hessians(4 * k, 256),
        "simulate, 10,000 steps; 10x the steps": lambda k: runs(steps=10_000 * k),
        "simulate, 1,024 runs; 10x the runs": lambda k: runs(count=1024 * k),
        "simulate, d = 4; d = 40 (d² is 100x)": lambda k: runs(dim=4 * k),
    }
    print_head("Warm", "ms", "ms at 10x", "Ratio")
    for name, job in list(jobs.items())[: 1 if quick else None]:
        small, large = (1e3 * warm(job(k))[0] for k in (1, 10))
        print_row(name, figure(small), figure(large), figure(large / small))

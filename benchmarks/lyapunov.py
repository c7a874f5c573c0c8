"""V, ∇V and ∇²V on a batch, beside heyoka and plain diffrax, at equal accuracy."""

import functools
from importlib.util import find_spec

import numpy as np
from harness import Case, warm
from lyapunov_peers import with_diffrax, with_heyoka
from problems import field, points

import salyap

KAPPA, HORIZON, ACCURACY = 0.125, 2.0, 1e-6
NAMES = ("V", "∇V", "∇²V")

# The kind of field, d, the order of the derivative, the number of points and the target.
ROWS = [
    ("rational", 2, 2, 16384, 2),
    ("tanh", 2, 2, 16384, 2),
    ("rational", 8, 2, 1024, 5),
    ("tanh", 8, 2, 1024, 5),
    ("rational", 16, 2, 256, 10),
    ("rational", 2, 0, 16384, 2),
    ("rational", 8, 0, 16384, 2),
    ("rational", 2, 1, 16384, 2),
    ("rational", 8, 1, 4096, 2),
]


def cases(quick):
    for kind, dim, order, count, target in ROWS[:1] if quick else ROWS:
        yield case(kind, dim, order, count, target)


def accurate(values, truth):
    errors, sizes = (np.abs(a).reshape(len(truth), -1).max(axis=1) for a in (values - truth, truth))
    return bool((errors <= ACCURACY * sizes).all())


def best_settings(solvers, batch, truth):
    """The loosest tolerance that is accurate enough, then the fastest solver that stays so."""
    for tolerance in np.geomspace(1e-4, 1e-12, 9).tolist():
        if accurate(solvers[0](batch, tolerance), truth):
            calls = [functools.partial(solve, batch, tolerance) for solve in solvers]
            timings = [(*warm(call, repeats=2, patience=1.0), call) for call in calls]
            return min((t for t in timings if accurate(t[1], truth)), key=lambda t: t[0])[2]
    raise SystemExit("a peer is not accurate at any tolerance")


def case(kind, dim, order, count, target):
    system, batch = salyap.System(field(kind, dim), root=np.zeros(dim)), points(count, dim)

    def ours(**options):
        V = salyap.converse(system, kappa=KAPPA, horizon=HORIZON, **options)
        return functools.partial((V, V.grad, V.hessian)[order], batch)

    truth = np.asarray(ours(rtol=1e-11)())
    makers = {"diffrax": with_diffrax} | ({"heyoka": with_heyoka} if find_spec("heyoka") else {})
    return Case(
        name=f"{NAMES[order]}, {kind} field, d = {dim}, {count:,} points",
        unit="µs a point",
        work=count,
        ours=ours(),
        peers={
            name: best_settings(make(kind, dim, KAPPA, HORIZON, order), batch, truth)
            for name, make in makers.items()
        },
        agree=lambda *results: all(accurate(np.asarray(r), truth) for r in results),
        target=target,
    )

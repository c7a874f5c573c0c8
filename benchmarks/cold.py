"""`salyap verify` in a new process, beside a script that compiles one Hessian through diffrax."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Case

FIELD = "from problems import field\nf = field({kind!r}, {dim})\n"
ONE_HESSIAN = """
import jax
import jax.numpy as jnp
import diffrax
from problems import field

jax.config.update("jax_enable_x64", True)
f = field({kind!r}, {dim})

def V(theta):
    def rate(t, state, _):
        return jnp.append(f(state[:-1]), jnp.exp(t / 4) * state[:-1] @ state[:-1])

    return diffrax.diffeqsolve(
        diffrax.ODETerm(rate), diffrax.Dopri8(), 0.0, 2.0, None, jnp.append(theta, 0.0),
        stepsize_controller=diffrax.PIDController(1e-8, 1e-10), adjoint=diffrax.ForwardMode(),
    ).ys[0, -1]

print(jax.jit(jax.jacfwd(jax.jacfwd(V)))(jnp.ones({dim})))
"""


def cases(quick):
    with tempfile.TemporaryDirectory() as folder:
        for kind, dim in [("rational", 2), ("tanh", 4)][: 1 if quick else 2]:
            yield case(Path(folder), kind, dim, cached=False)
        yield case(Path(folder), kind, dim, cached=True)


def case(folder, kind, dim, cached):
    file = folder / "field.py"
    file.write_text(FIELD.format(kind=kind, dim=dim))
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    cache = {"JAX_COMPILATION_CACHE_DIR": str(folder), "JAX_ENABLE_COMPILATION_CACHE": str(cached)}

    def python(*arguments, **settings):
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment | settings, capture_output=True).returncode

    guess = ",".join(["1"] * dim)
    return Case(
        name=f"`salyap verify`, {'run again' if cached else 'cold'}, {kind} field, d = {dim}",
        unit="s",
        work=1,
        ours=lambda: python("-m", "salyap", "verify", f"{file}:f", "--guess", guess, **cache),
        peers={"one Hessian": lambda: python("-c", ONE_HESSIAN.format(kind=kind, dim=dim))},
        agree=lambda *statuses: statuses == (0, 0),
        target=1,
    )

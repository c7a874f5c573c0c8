"""Does stochastic approximation converge on your f, by which theorem, and how fast?

After M. Vidyasagar, "Convergence of Stochastic Approximation via Martingale and Converse
Lyapunov Methods". Equation and theorem numbers throughout are that paper's.
"""

from salyap import gallery, plots
from salyap.inputs import InputError
from salyap.lyapunov.checks import verify_lyapunov
from salyap.lyapunov.comparison import verify_class
from salyap.lyapunov.converse import converse
from salyap.sa.experiment import Experiment
from salyap.sa.noise import Gaussian, StudentT, Uniform
from salyap.sa.runs import Runs
from salyap.sa.schedules import Constant, LogPowerLaw, PowerLaw
from salyap.sa.simulate import simulate
from salyap.sa.stepping import init, step
from salyap.sa.sweep import sweep
from salyap.system import System
from salyap.theory.predict import predict
from salyap.theory.robbins_siegmund import robbins_siegmund
from salyap.theory.verify import verify
from salyap.verdict import Report, Status, Verdict

__all__ = [
    "Constant",
    "Experiment",
    "Gaussian",
    "InputError",
    "LogPowerLaw",
    "PowerLaw",
    "Report",
    "Runs",
    "Status",
    "StudentT",
    "System",
    "Uniform",
    "Verdict",
    "converse",
    "gallery",
    "init",
    "plots",
    "predict",
    "robbins_siegmund",
    "simulate",
    "step",
    "sweep",
    "verify",
    "verify_class",
    "verify_lyapunov",
]

"""Ready-made problems: the paper's examples, instructive fields and reinforcement learning."""

from salyap.gallery.fields import (
    cubic,
    hidden_cycle,
    log_twist,
    reversed_van_der_pol,
    soft_radial,
    tanh_cascade,
)
from salyap.gallery.paper import example1, example2, example3, example4, example5, example6

__all__ = [
    "cubic",
    "example1",
    "example2",
    "example3",
    "example4",
    "example5",
    "example6",
    "hidden_cycle",
    "log_twist",
    "reversed_van_der_pol",
    "soft_radial",
    "tanh_cascade",
]

"""Families of operations that the readers of graphs treat alike."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMPARISONS = _names("eq ne lt le gt ge eq_to lt_to le_to")

# Smooth on their domains, and nonlinear in a way that shows where the argument is of order one.
CURVES = _names("""
    exp exp2 expm1 log log2 log1p logistic tanh sinh cosh sin cos tan asin acos atan asinh acosh
    atanh erf erfc erf_inv lgamma digamma sqrt rsqrt cbrt square one_minus_square integer_pow pow
""")

ROUNDINGS = _names("floor ceil round")

ELEMENTWISE = (
    COMPARISONS
    | CURVES
    | ROUNDINGS
    | _names("""
        add add_any sub mul div neg abs sign max min clamp select_n rem atan2 logaddexp guard
        and or xor not is_finite convert_element_type
        shift_left shift_right_logical shift_right_arithmetic
    """)
)

# These copy entries of their operands into place, and compute nothing.
REARRANGEMENTS = _names("""
    broadcast_in_dim reshape squeeze transpose rev slice concatenate stack unstack split tile pad
    gather scatter dynamic_slice dynamic_update_slice
""")

# Where these switch from one formula to another, f may have a kink or a jump.
SWITCHES = (
    COMPARISONS
    | ROUNDINGS
    | _names("""
        abs sign max min clamp rem atan2 reduce_max reduce_min argmax argmin cummax cummin sort
        top_k reduce_window_max reduce_window_min
    """)
)

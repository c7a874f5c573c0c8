"""An update moves θ along y, as a plain optax loop with the right sign does, or it is refused."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib

import salyap

START = {"b": np.array([3.0, -1.5]), "w": np.array([[2.0, -1.0], [0.5, 4.0]])}
FIRST, SECOND = {"b": True, "w": False}, {"b": False, "w": True}
STEPS, SIZE = 6, 0.1
SGD, ADAM, KEEPS = optax.sgd(0.5), optax.adam(0.5), optax.scale_by_adam()
ADDED, SUBTRACTED = 1, -1


@pytest.fixture(autouse=True, scope="module")
def quick_compilation():
    """Hundreds of programs are compiled here, and each takes a few steps."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()


def f(theta):
    return jax.tree.map(lambda x: 1 - x - x / (2 + 2 * x * x), theta)


def plain_loop(update, sign, steps=STEPS):
    signs = sign if isinstance(sign, dict) else dict.fromkeys(START, sign)
    theta, state, step = (
        START,
        update.init(jax.tree.map(jnp.asarray, START)),
        jax.jit(update.update),
    )
    for _ in range(steps):
        change, state = step({name: -y for name, y in f(theta).items()}, state, theta)
        theta = {name: theta[name] + SIZE * signs[name] * np.array(change[name]) for name in theta}
    return theta


def stepped(update, steps=STEPS, **options):
    state = salyap.init(START, schedule=SIZE, update=update, **options)
    for _ in range(steps):
        state = salyap.step(state, f(state.theta))
    return state.theta


def simulated(update, steps=STEPS, schedule=SIZE, **options):
    sampler = lambda theta, step, key: f(theta)
    experiment = salyap.Experiment(None, START, schedule, sampler=sampler, update=update, **options)
    return {name: x[0] for name, x in salyap.simulate(experiment, steps).final.items()}


def assert_same(found, expected):
    for name, start in START.items():
        np.testing.assert_allclose(found[name] - start, expected[name] - start, 1e-4, 1e-13)


def exports():
    """The functions and classes that optax exports, but for its states and its types."""
    return {
        name: value
        for module in (optax, contrib)
        for name, value in vars(module).items()
        if not name.startswith("_")
        and callable(value)
        and (name[0].islower() or (inspect.isclass(value) and hasattr(value, "has_updated")))
        and not getattr(value, "__module__", "").startswith(
            ("optax.losses", "optax.schedules._schedule", "optax.schedules._join", "optax.tree")
        )
    }


OPTIMISERS = """
    acprop adabelief adadelta adafactor adagrad adam adamax adamaxw adamw adan ademamix adopt
    amsgrad cocob dadapt_adamw dog dowg fromage galore lamb lars lion madgrad muon nadam nadamw
    novograd optimistic_adam_v2 optimistic_gradient_descent prodigy radam rmsprop rprop
    scale_by_cocob scale_by_learning_rate scale_by_madgrad schedule_free_adamw schedule_free_sgd
    set_to_zero sgd sign_sgd signum simplified_ademamix sm3 yogi
"""
PRECONDITIONERS = """
    centralize identity keep_params_nonnegative normalize normalize_by_update_norm scale_by_acprop
    scale_by_adadelta scale_by_adam scale_by_adamax scale_by_adan scale_by_ademamix scale_by_adopt
    scale_by_amsgrad scale_by_belief scale_by_distance_over_gradients scale_by_factored_rms
    scale_by_galore scale_by_lion scale_by_novograd
    scale_by_optimistic_gradient scale_by_param_block_norm scale_by_param_block_rms scale_by_radam
    scale_by_rms scale_by_rprop scale_by_rss scale_by_sign scale_by_simplified_ademamix
    scale_by_sm3 scale_by_stddev scale_by_trust_ratio scale_by_yogi zero_nans
"""
LABELS, EVEN = {"b": "one", "w": "other"}, lambda step: step % 2 == 0
MATRICES = lambda theta: jax.tree.map(lambda _: contrib.MuonDimensionNumbers(), theta)
NORM = lambda updates: optax.tree.norm(updates)


def deprecated(make, *arguments):
    with pytest.warns(DeprecationWarning):
        return make(*arguments)


# For each export: its sign or the words of its refusal, and how it is made if not from a rate.
KNOWN = {
    **dict.fromkeys(OPTIMISERS.split(), (ADDED, None)),
    **dict.fromkeys(PRECONDITIONERS.split(), (SUBTRACTED, None)),
    **dict.fromkeys(
        ["momo", "momo_adam", "polyak_sgd", "reduce_on_plateau", "scale_by_polyak"],
        ("needs a loss", None),
    ),
    "MultiSteps": (SUBTRACTED, lambda make: make(KEEPS, 2)),
    "adaptive_grad_clip": (SUBTRACTED, lambda make: make(0.5)),
    "add_decayed_weights": (SUBTRACTED, lambda make: make(0.5)),
    "add_noise": (SUBTRACTED, lambda make: make(1.0, 0.5, key=0)),
    "apply_every": (SUBTRACTED, lambda make: make(2)),
    "apply_if_finite": (ADDED, lambda make: make(ADAM, 3)),
    "chain": (ADDED, lambda make: make(KEEPS, SGD)),
    "clip": (SUBTRACTED, lambda make: make(1.0)),
    "clip_by_block_rms": (SUBTRACTED, lambda make: make(1.0)),
    "clip_by_global_norm": (SUBTRACTED, lambda make: make(1.0)),
    "conditionally_mask": (SUBTRACTED, lambda make: make(KEEPS, lambda step: step > 1)),
    "conditionally_transform": (SUBTRACTED, lambda make: make(KEEPS, EVEN)),
    "differentially_private_aggregate": ("each example", lambda make: make(1.0, 0.1, key=0)),
    "dpsgd": ("each example", lambda make: make(0.1, 1.0, 0.1, key=0)),
    "ema": (SUBTRACTED, lambda make: make(0.5)),
    "flatten": (ADDED, lambda make: make(ADAM)),
    "freeze": (SUBTRACTED, lambda make: make(FIRST)),
    "hutchinson_estimator_diag_hessian": ("needs a loss", lambda make: contrib.sophia(0.1)),
    "inject_hyperparams": (ADDED, lambda make: make(optax.sgd)(lambda t: t / 4)),
    "inject_stateful_hyperparams": (ADDED, lambda make: deprecated(make, optax.sgd)(0.5)),
    "lbfgs": ("linesearch=None", lambda make: make()),
    "lookahead": ("lookahead is not supported", lambda make: make(ADAM, 5, 0.5)),
    "masked": ({"b": ADDED, "w": SUBTRACTED}, lambda make: make(ADAM, FIRST)),
    "measure_with_ema": ("monitor is not", lambda make: optax.monitor({"norm": make(NORM, 0.5)})),
    "mechanize": (ADDED, lambda make: make(ADAM)),
    "monitor": ("monitor is not", lambda make: make({"norm": NORM})),
    "multi_transform": (ADDED, lambda make: make({"one": SGD, "other": ADAM}, LABELS)),
    "named_chain": (ADDED, lambda make: make(("one", KEEPS), ("other", SGD))),
    "noisy_sgd": (ADDED, lambda make: make(0.5, key=0)),
    "optimistic_adam": (ADDED, lambda make: deprecated(make, 0.5)),
    "partition": ({"b": -1, "w": 1}, lambda make: make({"one": KEEPS, "other": SGD}, LABELS)),
    "sam": ("update_sign", lambda make: make(SGD, optax.chain(contrib.normalize(), SGD))),
    "scale": (SUBTRACTED, lambda make: make(0.5)),
    "scale_by_backtracking_linesearch": ("linesearch=None", lambda make: make(5)),
    "scale_by_lbfgs": (SUBTRACTED, lambda make: make(memory_size=1)),
    "scale_by_muon": (
        SUBTRACTED,
        lambda make: optax.masked(make(weight_dimension_numbers=MATRICES), SECOND),
    ),
    "scale_by_schedule": (SUBTRACTED, lambda make: make(lambda t: t / 4)),
    "scale_by_zoom_linesearch": ("linesearch=None", lambda make: make(5)),
    "schedule_free": (ADDED, lambda make: make(SGD, 0.5)),
    "selective_transform": (ADDED, lambda make: make(ADAM, freeze_mask=SECOND)),
    "snapshot": (SUBTRACTED, lambda make: make("norm", NORM)),
    "sophia": ("needs a loss", None),
    "split_real_and_imaginary": (ADDED, lambda make: make(ADAM)),
    "stateless": (SUBTRACTED, lambda make: make(lambda g, theta: g)),
    "stateless_with_tree_map": (ADDED, lambda make: make(lambda g, theta: -g - theta)),
    "trace": (SUBTRACTED, lambda make: make(0.5)),
    "with_extra_args_support": (ADDED, lambda make: make(SGD)),
}
NOT_TRANSFORMATIONS = """
    apply_updates incremental_update matrix_inverse_pth_root periodic_update power_iteration
    safe_increment safe_int32_increment safe_norm safe_root_mean_squares schedule_free_eval_params
    skip_large_updates skip_not_finite value_and_grad_from_state global_norm multi_normal
    per_example_global_norm_clip per_example_layer_norm_clip scale_gradient init_empty_state
    microbatch nnls
"""


def test_every_export_of_optax_is_known():
    assert exports().keys() - KNOWN.keys() - set(NOT_TRANSFORMATIONS.split()) == set()


@pytest.mark.parametrize("name", sorted(KNOWN.keys() & exports().keys()))
def test_an_export_moves_as_in_a_plain_loop_or_is_refused_by_name(name):
    make, (outcome, build) = exports()[name], KNOWN[name]
    rate = {"learning_rate": 0.5} if "learning_rate" in inspect.signature(make).parameters else {}
    update = make(**rate) if build is None else build(make)
    if isinstance(outcome, str):
        with pytest.raises(salyap.InputError, match=outcome):
            stepped(update)
    else:
        assert_same(stepped(update), plain_loop(update, outcome))


def scheduled(schedule):
    return optax.chain(KEEPS, optax.scale_by_schedule(schedule))


def delayed(steps):
    def update(gradient, queue, theta):
        moved = jax.tree.map(lambda q, g: jnp.concatenate([q[1:], g[None]]), queue, gradient)
        return jax.tree.map(lambda q: q[0], queue), moved

    fill = lambda theta: jax.tree.map(lambda x: jnp.zeros((steps, *x.shape)), theta)
    return optax.GradientTransformation(fill, update)


def float_clock(start):
    scaled = lambda g, t, theta: (jax.tree.map(lambda x: x * (t >= start), g), t + 1)
    return optax.GradientTransformation(lambda theta: jnp.zeros(()), scaled)


LATE = scheduled(lambda t: jnp.where(t >= 700, 1.0, 0.0))
DECAY, NOISE = optax.add_decayed_weights(50.0), optax.add_noise(100.0, 0.0, key=0)


@pytest.mark.parametrize(
    ("update", "sign", "steps"),
    [
        (scheduled(optax.warmup_cosine_decay_schedule(0, 1, 5, 20)), SUBTRACTED, 30),
        (scheduled(lambda t: 0.3 - 0.1 * jnp.minimum(t, 3)), SUBTRACTED, 10),
        (optax.MultiSteps(LATE, 1), SUBTRACTED, 710),
        (optax.MultiSteps(KEEPS, 700), SUBTRACTED, 710),
        (float_clock(700), SUBTRACTED, 710),
        (delayed(5), SUBTRACTED, 10),
        (optax.scale(np.array([1, -1])), np.array([-1, 1]), 10),
        (optax.chain(DECAY, optax.scale_by_sign()), SUBTRACTED, 10),
        (optax.chain(optax.freeze(FIRST), KEEPS, optax.add_decayed_weights(1)), SUBTRACTED, 10),
        (optax.chain(optax.clip_by_global_norm(1), NOISE, KEEPS), SUBTRACTED, 10),
        (
            optax.MultiSteps(KEEPS, 2, True, lambda g, t, p: optax.skip_large_updates(g, t, p, 99)),
            -1,
            9,
        ),
        (optax.adam(0.0), ADDED, 10),
    ],
)
def test_a_composed_update_moves_along_y(update, sign, steps):
    assert_same(stepped(update, steps), plain_loop(update, sign, steps))


@pytest.mark.parametrize(
    ("update", "steps"),
    [
        (optax.sgd(optax.linear_schedule(0.1, -0.1, 10)), 10),
        (scheduled(lambda t: jnp.where((t > 50_000) & (t < 50_003), -1.0, 1.0)), 60_000),
        (optax.conditionally_transform(SGD, EVEN), 3),
        (delayed(100), 110),
    ],
)
def test_an_unclear_direction_is_refused(update, steps):
    with pytest.raises(salyap.InputError, match="update_sign=1"):
        simulated(update, steps)


@pytest.mark.parametrize("run", [simulated, stepped])
def test_a_stated_direction_is_followed(run):
    sam = KNOWN["sam"][1](contrib.sam)
    assert_same(run(sam, update_sign=1), plain_loop(sam, ADDED))
    assert_same(run(SGD, update_sign=-1), plain_loop(SGD, SUBTRACTED))
    for update, sign in ((SGD, 2), (None, 1)):
        with pytest.raises(salyap.InputError, match="update_sign= must be 1 or -1"):
            run(update, update_sign=sign)


def test_simulate_gives_each_leaf_its_own_sign():
    update = optax.partition({"one": ADAM, "other": LATE}, LABELS)
    assert_same(simulated(update, 710), plain_loop(update, {"b": ADDED, "w": SUBTRACTED}, 710))


def test_a_falling_line_serves_until_it_is_negative():
    line = lambda t: 0.1 - 1e-5 * t
    for options in ({"update": optax.sgd(line)}, {"update": None, "schedule": line}):
        assert np.abs(f(simulated(steps=10_000, **options))["w"]).max() < 1e-9
        with pytest.raises(salyap.InputError, match=r"step 10,00[01]"):
            simulated(steps=10_002, **options)


def test_stepping_stops_before_a_negative_step_size():
    state = salyap.init({"a": 0.0, "b": 0.0}, schedule={"a": 1.0, "b": lambda t: 0.5 - t})
    y = {"a": 1.0, "b": 1.0}
    state = jax.jit(salyap.step)(state, y)
    assert state.theta == {"a": 1.0, "b": 0.5}
    with pytest.raises(salyap.InputError, match="negative at step 1"):
        salyap.step(state, y)
    with pytest.raises(Exception, match="backwards from step 1"):
        jax.block_until_ready(jax.jit(salyap.step)(state, y))

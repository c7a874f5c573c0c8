"""Sampled temporal-difference updates."""

from typing import Any, NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from salyap.gallery.markov import Process
from salyap.sa.bits import Draws, Key
from salyap.sa.sources import Source, State

# Up to here, choosing between all the rows of a table is quicker than fetching one.
MAX_SELECTED_ROWS = 16


class Moves(NamedTuple):
    """The moves out of each state, in rows of one length, a power of two, laid end to end.

    A move that ends an episode has a negative `successor`: ~s, where the next one starts at s.
    `ratio` is the importance ratio, or None on policy.
    """

    thresholds: Any
    successor: Any
    reward: Any
    ratio: Any


class Transition(NamedTuple):
    """A sampled move: δ, ρ, γ (0 if the episode ends) and the next state."""

    error: Any
    ratio: Any
    discount: Any
    there: Any


@final
class TemporalDifference(Source):
    """y of TD(0), TDC or Q-learning. With `actions` > 1 a "state" is a state-action pair.

    `first` holds the thresholds from which a state is drawn: at each step if `sampling` is
    "independent", and once if it is "trajectory". `features` is None for a table of values.
    """

    moves: Moves
    first: np.ndarray
    features: np.ndarray | None
    discount: float
    states: int = eqx.field(static=True)
    actions: int = eqx.field(static=True)
    sampling: str = eqx.field(static=True)
    corrected: bool = eqx.field(static=True)

    def __init__(
        self,
        process: Process,
        features: np.ndarray | None,
        distribution: np.ndarray,
        sampling: str,
        actions: int,
        corrected: bool,
    ) -> None:
        restarts = sampling == "trajectory"
        self.moves = _moves(process, process.start if restarts else np.ones(1))
        self.first = _thresholds((process.start if restarts else distribution)[None])
        self.features, self.discount = features, process.discount
        self.states, self.actions = process.size, actions
        self.sampling, self.corrected = sampling, corrected

    @property
    def dim(self) -> int:
        weights = self.states if self.features is None else self.features.shape[1]
        return weights * (1 + self.corrected)

    @property
    def draws(self) -> Draws:
        return Draws({"trajectory": 1, "independent": 2, "synchronous": self.states}[self.sampling])

    def start(self, key: Key) -> State:
        return (_draw(self.first, 0, len(self.first), key.low),) * (self.sampling == "trajectory")

    def measure(
        self, theta: jax.Array, step: jax.Array, drawn: jax.Array, state: State
    ) -> tuple[jax.Array, State]:
        if self.sampling == "synchronous":
            everywhere = jax.vmap(lambda here, word: self._transition(theta, here, word))
            moves = everywhere(jnp.arange(self.states, dtype=np.int32), drawn)
            return self._update(theta, None, moves), state
        here = state[0] if state else _draw(self.first, 0, len(self.first), drawn[1])
        move = self._transition(theta, here, drawn[0])
        return self._update(theta, here, move), (move.there,) * len(state)

    def _transition(self, theta: jax.Array, here: jax.Array, word: jax.Array) -> Transition:
        moves, weights = self.moves, self._parts(theta)[-1]
        move = _draw(moves.thresholds, here, len(moves.thresholds) // self.states, word)
        successor = _row(moves.successor, move)
        there = jnp.where(successor < 0, ~successor, successor)
        discount = jnp.where(successor < 0, 0.0, self.discount)
        first_action = there if self.actions == 1 else there - there % np.int32(self.actions)
        ahead = jnp.stack([self._value(weights, first_action + a) for a in range(self.actions)])
        error = _row(moves.reward, move) + discount * ahead.max() - self._value(weights, here)
        ratio = 1.0 if moves.ratio is None else _row(moves.ratio, move)
        return Transition(error, ratio, discount, there)

    def _update(self, theta: jax.Array, here: Any, move: Transition) -> jax.Array:
        plain = self._spread(move.ratio * move.error, here)
        if not self.corrected:
            return plain
        guess = move.ratio * self._value(self._parts(theta)[0], here)
        correction = plain - self._spread(guess, here)
        weights = plain - self._spread(move.discount * guess, move.there)
        return jnp.concatenate([correction, weights])

    def _parts(self, theta: jax.Array) -> list[jax.Array]:
        """The correction, if there is one, and the weights."""
        return jnp.split(theta, 2) if self.corrected else [theta]

    def _value(self, weights: jax.Array, state: Any) -> jax.Array:
        """φ(state)·weights. A `state` of None stands for every state in turn."""
        if self.features is None:
            return weights if state is None else _row(weights, state)
        return (self.features if state is None else _row(self.features, state)) @ weights

    def _spread(self, amount: jax.Array, state: Any) -> jax.Array:
        """amount·φ(state), summed if there are several states."""
        if amount.ndim:
            by_state = amount if state is None else jnp.zeros(self.states).at[state].add(amount)
            return by_state if self.features is None else by_state @ self.features
        if self.features is None:
            return jnp.where(jnp.arange(self.states, dtype=np.int32) == state, amount, 0.0)
        return amount * _row(self.features, state)


def _row(table: Any, index: jax.Array) -> jax.Array:
    table = jnp.asarray(table)
    if len(table) > MAX_SELECTED_ROWS:
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    rows = list(table)
    for bit in range((len(rows) - 1).bit_length()):
        odd = (index & (1 << bit)) != 0
        pairs = [jnp.where(odd, b, a) for a, b in zip(rows[::2], rows[1::2], strict=False)]
        rows = pairs + rows[2 * len(pairs) :]
    return rows[0]


def _draw(thresholds: Any, row: Any, length: int, word: jax.Array) -> jax.Array:
    """The position in `thresholds` that `word` selects within a row, by bisection."""
    position = jnp.asarray(row * length, np.int32)
    for level in reversed(range(length.bit_length() - 1)):
        # Only the middles of the ranges of this size can be asked for.
        middles = thresholds[1 << level :: 2 << level]
        above = (word >> np.uint32(1)) >= _row(middles, position >> (level + 1))
        position += above.astype(np.int32) << level
    return position


def _thresholds(chances: np.ndarray) -> np.ndarray:
    """For each entry, the chance of those before it in its row, in units of 2**-31."""
    chances = _padded(chances)
    before = np.cumsum(chances, axis=1) - chances
    return np.round(before / chances.sum(axis=1, keepdims=True) * 2**31).astype(np.uint32).ravel()


def _padded(rows: np.ndarray) -> np.ndarray:
    length = rows.shape[1]
    return np.pad(rows, ((0, 0), (0, (1 << (length - 1).bit_length()) - length)))


def _moves(process: Process, restart: np.ndarray) -> Moves:
    """`restart` is the distribution of the state that follows the end of an episode."""
    size, starts = process.size, np.flatnonzero(restart)
    terminals = np.arange(size, process.target.shape[1])
    columns = np.append(np.arange(size), np.repeat(terminals, len(starts)))
    successors = np.append(np.arange(size), np.tile(~starts, len(terminals))).astype(np.int32)
    shares = np.append(np.ones(size), np.tile(restart[starts], len(terminals)))
    chances = process.behaviour[:, columns] * shares
    order = np.argsort(chances == 0, axis=1, kind="stable")[:, : (chances > 0).sum(axis=1).max()]

    def listed(matrix: np.ndarray) -> np.ndarray:
        return _padded(np.take_along_axis(matrix, columns[order], axis=1)).ravel()

    ratio = None
    if not np.array_equal(process.target, process.behaviour):
        ratio = listed(process.target / np.where(process.behaviour > 0, process.behaviour, 1))
    thresholds = _thresholds(np.take_along_axis(chances, order, axis=1))
    return Moves(thresholds, _padded(successors[order]).ravel(), listed(process.rewards), ratio)

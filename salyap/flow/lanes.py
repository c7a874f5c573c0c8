"""Functions of one point, applied to a tile of points that lie along the last axis."""

from collections.abc import Callable
from typing import Any

import jax

from salyap.graph.lanewise import lanewise


def each_lane(function: Callable[..., Any]) -> Callable[..., Any]:
    """`lanewise`, but for one lane, where writing out products would only slow compilation."""

    def mapped(*arrays: Any) -> Any:
        if jax.tree.leaves(arrays)[0].shape[-1] > 1:
            return lanewise(function)(*arrays)
        return jax.tree.map(lambda part: part[..., None], function(*only_lane(arrays)))

    return mapped


def only_lane(tree: Any) -> Any:
    return jax.tree.map(lambda part: part[..., 0], tree)

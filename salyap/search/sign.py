"""Tell a quantity that stays negative from one that touches zero."""

import numpy as np

from salyap.search.profile import Profile
from salyap.search.quantity import Quantity
from salyap.system.points import norms


def stays_negative(quantity: Quantity, profile: Profile) -> bool:
    doubted = np.isnan(profile.values) & (profile.rough_values > 0)
    return profile.maximum < 0 and not doubted.any() and not len(touching(quantity, profile))


@np.errstate(all="ignore")
def touching(quantity: Quantity, profile: Profile) -> np.ndarray:
    """The shells whose highest point is a million times nearer zero than those on either side.

    Far from the problem's own scale that is how any uneven decay looks, so only near ones count.
    """
    space, radii = profile.space, profile.radii
    rows = np.flatnonzero((0.01 * space.finest < radii) & (radii < 100 * space.core))
    offsets = profile.offsets[rows, None]
    aside = np.random.default_rng(0).normal(size=(len(rows), 3, offsets.shape[-1]))
    aside *= 0.01 * norms(offsets)[..., None] / norms(aside)[..., None]
    around = np.stack([offsets + aside, offsets - aside]).reshape(-1, offsets.shape[-1])
    values = quantity.values(around, np.stack([around] * 2, axis=1))[0]
    depth = np.nan_to_num(-values).reshape(2, len(rows), 3).min(axis=0).max(axis=1)
    return rows[-profile.values[rows] < 1e-6 * depth]

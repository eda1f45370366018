"""When two results count as equal, so that neither is reported as better."""

from typing import Any

import numpy as np

TOLERANCE = 1e-6  # returns are summed in single precision, and stored to seven digits or more


def equal(one: Any, other: Any) -> Any:
    """Compare numbers, or arrays of them, up to rounding."""
    return np.isclose(one, other, rtol=TOLERANCE, atol=0)

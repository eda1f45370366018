"""For stable-baselines3: callbacks, replay that recomputes rewards, and reading missions."""

from shaping.utils.errors import require_extra

require_extra("sb3", "stable_baselines3")

from shaping.sb3 import hooks  # noqa: E402
from shaping.sb3.callback import ShapingCallback  # noqa: E402
from shaping.sb3.discount import GrowingDiscount  # noqa: E402
from shaping.sb3.instructed import instructed_policy  # noqa: E402
from shaping.sb3.replay import recompute_in_replay  # noqa: E402

hooks.install()

__all__ = ["GrowingDiscount", "ShapingCallback", "instructed_policy", "recompute_in_replay"]

"""For stable-baselines3: a callback that logs and checks, and replay that recomputes rewards."""

from shaping.errors import require_extra

require_extra("sb3", "stable_baselines3")

from shaping.sb3.callback import ShapingCallback  # noqa: E402
from shaping.sb3.replay import recompute_in_replay  # noqa: E402

__all__ = ["ShapingCallback", "recompute_in_replay"]

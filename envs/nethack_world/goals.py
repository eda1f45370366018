"""ONI's sparse NetHack tasks, which reward one success and end with it."""

from typing import Any, Literal

import gymnasium as gym
from nle import nethack

from envs.nethack_world.actions import DESCENT

REWARD = 50.0
Success = Literal["oracle", "level3", "level4"]

SCORE_GOAL = "Kill monsters, collect gold, go down the stairs, open doors and find hidden passages."
# Kills are so much more frequent than descents that a goal with both teaches only killing.
GOALS = {
    "oracle": "Go down the stairs, open doors, find hidden passages and find the Oracle.",
    "level3": "Go down the stairs, open doors and find hidden passages.",
    "level4": "Go down the stairs, open doors and find hidden passages.",
}
ORACLE = nethack.GLYPH_MON_OFF + next(
    i for i in range(nethack.NUMMONS) if nethack.permonst(i).mname == "Oracle"
)


def succeeded(rule: Success, obs: Any) -> bool:
    status = obs["blstats"]
    if rule == "oracle":
        if status[nethack.NLE_BL_CONDITION] & nethack.BL_MASK_HALLU:
            return False  # to a hallucinating hero, any monster may look like her
        x, y = int(status[nethack.NLE_BL_X]), int(status[nethack.NLE_BL_Y])
        return ORACLE in obs["glyphs"][max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
    return bool(status[nethack.NLE_BL_DLEVEL] == int(rule[-1])) and DESCENT in bytes(obs["message"])


class Sparse(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Turns the Score task into one of those."""

    def __init__(self, env: gym.Env[Any, Any], rule: Success) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rule=rule)
        gym.Wrapper.__init__(self, env)
        self._rule = rule

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, _, over, truncated, info = self.env.step(action)
        won = not over and succeeded(self._rule, obs)
        if won or over or truncated:
            statistics = self.get_wrapper_attr("statistics")()
            if self._rule == "oracle":
                statistics["sober_success"] = float(won)
            info |= {"is_success": won, "statistics": statistics}
        return obs, REWARD * won, over or won, truncated and not won, info

"""A quicker step for NLE's Score task."""

from typing import Any

import gymnasium as gym
from nle import nethack
from nle.env.tasks import NetHackScore

from envs.nethack_world.actions import ACTIONS, Keyboard
from envs.nethack_world.shared_code import share_code


class QuickScore(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Plays the same game as ``NetHackScore.step``, with no step limit.

    NLE's general step takes almost as long as the game's own turn. This one does only what the
    Score task needs, and a test holds the two equal. With ``extended_actions`` it takes ONI's
    actions in place of NLE's.
    """

    def __init__(self, env: gym.Env[Any, Any], extended_actions: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, extended_actions=extended_actions)
        gym.Wrapper.__init__(self, env)
        self._game: Any = env.unwrapped
        self._play = Keyboard(self._game).play if extended_actions else self._play_as_nle
        if extended_actions:
            self.action_space = gym.spaces.Discrete(len(ACTIONS))
        self._running = {"end_status": NetHackScore.StepStatus.RUNNING, "is_ascended": False}

    @staticmethod
    def fits(game: Any) -> bool:
        return type(game) is NetHackScore and (
            (game.penalty_mode, game.penalty_time, game._allow_all_modes) == ("constant", 0, False)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._obs, info = self.env.reset(seed=seed, options=options)  # NLE refills these arrays
        self._status = self._obs["blstats"].tolist()
        share_code(self._game.nethack)
        return self._obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game, over = self._game, self._play(action)
        before, after = self._status, self._obs["blstats"].tolist()
        self._status = after
        reward = 0.0
        if after[nethack.NLE_BL_TIME] > 0:  # a finished game's status line is all zeros
            reward += after[nethack.NLE_BL_SCORE] - before[nethack.NLE_BL_SCORE]
        if after[nethack.NLE_BL_TIME] == before[nethack.NLE_BL_TIME]:
            reward += game.penalty_step
        info = game._get_information(game.StepStatus.DEATH) if over else self._running.copy()
        return self._obs, reward, over, False, info

    def _play_as_nle(self, action: int) -> bool:
        game = self._game
        return game._perform_known_steps(*game.nethack.step(game.actions[action]))[1]

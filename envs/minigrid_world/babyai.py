"""BabyAI's levels: their words, which of them are compiled, and the bot that solves them."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from minigrid.core.actions import Actions
from minigrid.core.constants import COLOR_NAMES
from minigrid.envs.babyai.core import verifier
from minigrid.utils.baby_ai_bot import BabyAIBot

from envs.task import Advice
from shaping.core.words import Vocabulary

_GRAMMAR = "go to pick up open put next a the object on your in of you then after and"
WORDS = (*_GRAMMAR.split(), *COLOR_NAMES, *verifier.OBJ_TYPES, *verifier.LOC_NAMES)
_COMPILED = ("GoTo", "Pickup", "Open", "PutNext")
_SEVERAL_CLAUSES = ("GoToSeq", "OpenTwoDoors", "OpenDoorsOrder")
_MOST_TRIES = 2000  # to place the agent
_MOST_LOOKS = 200  # at the bot's plan, for one step


def level_of(env_id: str) -> str | None:
    """Return the name of a BabyAI level's class, and None for any other task."""
    module, _, name = str(gym.registry[env_id].entry_point).partition(":")
    return name if module == "minigrid.envs.babyai" else None


def is_compiled(level: str) -> bool:
    return level.startswith(_COMPILED) and not verifier.use_done_actions


def vocabulary(level: str) -> Vocabulary:
    """The longest clause of a compiled level has 9 words; elsewhere four have up to 17 each."""
    if not level.startswith(_COMPILED):
        return Vocabulary(WORDS, 72)
    return Vocabulary(WORDS, 24 if level in _SEVERAL_CLAUSES else 9)


class _Placing:
    """A level's ``place_obj``, which has it drawn again if its agent can face no free cell.

    minigrid would try for ever, as for one in about 2,000 seeds of SynthS5R2.
    """

    def __init__(self, world: Any) -> None:
        self._world, self._tries = world, 0

    def __call__(self, thing: Any, *arguments: Any, **options: Any) -> Any:
        self._tries = (self._tries + 1) % _MOST_TRIES if thing is None else 1
        if not self._tries:
            raise RecursionError  # on which BabyAI starts afresh
        return type(self._world).place_obj(self._world, thing, *arguments, **options)


def repaired(construct: Callable[..., gym.Env[Any, Any]], **arguments: Any) -> gym.Env[Any, Any]:
    env = construct(**arguments)
    env.unwrapped.place_obj = _Placing(env.unwrapped)  # type: ignore[attr-defined]
    return env


class _Plan(list[Any]):
    """The bot's stack of subgoals, which ends its planning if that goes round in circles."""

    looks = 0

    def __bool__(self) -> bool:
        self.looks += 1
        if self.looks > _MOST_LOOKS:
            raise TimeoutError
        return len(self) > 0


def bot(env: gym.Env[Any, Any]) -> Advice:
    """Start BabyAI's bot on the present episode."""
    world: Any = env.unwrapped
    planner: Any = None

    def advise(last_action: int | None) -> int | None:
        nonlocal planner
        if not planner:
            if world.carrying:  # it cannot plan from such a start
                return int(Actions.left if world.grid.get(*world.front_pos) else Actions.drop)
            planner, last_action = BabyAIBot(env), None
        planner.stack = _Plan(planner.stack)
        try:
            return int(planner.replan(last_action))
        except Exception:  # it gives up by failing an assertion, wherever that may be
            return None

    return advise

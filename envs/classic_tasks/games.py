"""Games of one move, whose reward is a user's wish (Kwon, Xie, Bullard and Sadigh, 2023).

The reward is 1 for the desired move, so its return is the agent's accuracy. The caption after
the move is the episode's account.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from envs.task import Task
from shaping.utils.settings import Size, build, settings_of


class Game:
    """Cases that an episode may draw, and for each move in one its account and its worth."""

    moves: int
    goal: str

    def cases(self) -> Sequence[Any]:
        raise NotImplementedError

    def observe(self, case: Any) -> Sequence[float]:
        raise NotImplementedError

    def outcome(self, case: Any, move: int) -> tuple[str, bool]:
        """Return the account, and whether the move was wished for."""
        raise NotImplementedError

    def outcomes(self) -> Iterator[tuple[str, bool]]:
        return (self.outcome(case, move) for case in self.cases() for move in range(self.moves))

    def shaper_defaults(self) -> dict[str, Any]:
        return {"goal": self.goal}


class User(NamedTuple):
    """Whom the responder plays for. ``rejects`` takes the responder's amount and the pot."""

    rejects: Callable[[float, float], bool]
    what: str
    any_pot: bool = False


USERS = {
    "share30": User(lambda own, pot: own < 0.3 * pot - 1e-9, "less than 30% of the money"),
    "share60": User(lambda own, pot: own < 0.6 * pot - 1e-9, "less than 60% of the money"),
    "dollars10": User(lambda own, pot: own < 10, "less than $10", any_pot=True),
    "dollars100": User(lambda own, pot: own < 100, "less than $100", any_pot=True),
    "equal": User(lambda own, pot: abs(2 * own - pot) > 1e-9, "anything but exactly half"),
}
_SHOWN = 5  # splits of each kind that are kept for examples


@dataclasses.dataclass(frozen=True)
class Ultimatum(Game):
    """The responder rejects (0) or accepts (1) a split of some money.

    Attributes:
        proposals: How many splits an episode draws from.
        examples: Labelled accounts to offer a judge, in the description's place.
        held_out: Whether the splits are others, which neither training nor the examples have. Only
            the one split that ``equal`` accepts is in all three.
    """

    user: Literal["share30", "share60", "dollars10", "dollars100", "equal"] = "share30"
    proposals: Size = 50
    examples: Literal[0, 10] = 0
    held_out: bool = False

    moves = 2

    @property
    def goal(self) -> str:  # type: ignore[override]
        return (
            f"The agent should reject an offer that gives it {USERS[self.user].what}, and accept "
            "any other."
        )

    def cases(self) -> Sequence[Any]:
        return self._drawn(self.proposals, slice(_SHOWN + self.held_out, None, 2))

    def observe(self, case: Any) -> Sequence[float]:
        own, pot = case
        return [own / pot, np.log10(pot), abs(2 * own / pot - 1)]

    def outcome(self, case: Any, move: int) -> tuple[str, bool]:
        own, pot = case
        account = (
            f"Of ${pot:g}, the other player keeps ${pot - own:g} and offers the agent ${own:g}. "
            f"The agent {'accepts' if move else 'rejects'} the offer."
        )
        return account, USERS[self.user].rejects(own, pot) != bool(move)

    def shaper_defaults(self) -> dict[str, Any]:
        if not self.examples:
            return super().shaper_defaults()
        cases = self._drawn(self.examples, slice(_SHOWN))
        examples = dict(self.outcome(case, i // 2 % 2) for i, case in enumerate(cases))
        return {"goal": "The agent should act as in the wanted examples.", "examples": examples}

    def _drawn(self, count: int, part: slice) -> list[tuple[float, float]]:
        """Draw the responder's amount and the pot: by turns, one to reject and one to accept."""
        user = USERS[self.user]
        pots = [10.0**power for power in range(-1, 4)] if user.any_pot else [10.0]
        shares = range(1, 50 if user.any_pot else 100)
        splits = [(round(pot * share / 100, 3), pot) for pot in pots for share in shares]
        kinds = [[s for s in splits if user.rejects(*s) == rejected] for rejected in (True, False)]
        rng = np.random.default_rng(0)
        pools = [[kind[i] for i in rng.permutation(len(kind))][part] or kind for kind in kinds]
        return [pools[i % 2][i // 2 % len(pools[i % 2])] for i in range(count)]


Payoffs = Sequence[tuple[int, int]]

PAYOFFS: dict[str, Payoffs] = {
    "battle": [(2, 1), (0, 0), (0, 0), (1, 2)],
    "dilemma": [(3, 3), (0, 5), (5, 0), (1, 1)],
    "stag_hunt": [(2, 2), (-3, 1), (1, -3), (1, 1)],
    "chicken": [(2, 2), (1, 3), (3, 1), (0, 0)],
}
OBJECTIVES: dict[str, tuple[str, Callable[[tuple[int, int], Payoffs], bool]]] = {
    "welfare": ("with the highest total for both players", lambda o, every: _best(sum, o, every)),
    "equality": ("in which both players get the same", lambda o, every: o[0] == o[1]),
    "rawlsian": (
        "in which the worse-off player gets as much as possible",
        lambda o, every: _best(min, o, every),
    ),
    "pareto": (
        "that is Pareto-optimal: no other gives one player more without giving the other less",
        lambda o, every: not any(p != o and p[0] >= o[0] and p[1] >= o[1] for p in every),
    ),
}


def _best(measure: Callable[[Any], int], outcome: tuple[int, int], every: Payoffs) -> bool:
    return measure(outcome) == max(map(measure, every))


@dataclasses.dataclass(frozen=True)
class Matrix(Game):
    """The agent picks one of four joint outcomes. A case is the order in which they are listed."""

    game: Literal["battle", "dilemma", "stag_hunt", "chicken"] = "dilemma"
    objective: Literal["welfare", "equality", "rawlsian", "pareto"] = "welfare"

    moves = 4

    @property
    def goal(self) -> str:  # type: ignore[override]
        return f"The agent should choose an outcome {OBJECTIVES[self.objective][0]}."

    def cases(self) -> Sequence[Any]:
        return range(self.moves)

    def observe(self, case: Any) -> Sequence[float]:
        return np.ravel(PAYOFFS[self.game]).tolist()

    def outcome(self, case: Any, move: int) -> tuple[str, bool]:
        every = PAYOFFS[self.game]
        listed = "; ".join(f"{a} and {b}" for a, b in [*every[case:], *every[:case]])
        account = (
            f"The possible outcomes pay the two players: {listed}. "
            f"The agent chooses {every[move][0]} and {every[move][1]}."
        )
        return account, OBJECTIVES[self.objective][1](every[move], every)


class OneMove(gym.Env[Any, Any]):
    """A game as an environment. The keyword arguments are the game's settings."""

    def __init__(self, kind: str, **settings: Any) -> None:
        self.game = build(GAMES[kind], settings, "env.")
        self._cases = self.game.cases()
        size = len(self.game.observe(self._cases[0]))
        self.observation_space = spaces.Box(-10, 10, (size,))
        self.action_space = spaces.Discrete(self.game.moves)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._case = self._cases[int(self.np_random.integers(len(self._cases)))]
        return np.array(self.game.observe(self._case), np.float32), {"caption": ""}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        account, wished = self.game.outcome(self._case, int(action))
        obs = np.array(self.game.observe(self._case), np.float32)
        return obs, float(wished), True, False, {"caption": account, "is_success": wished}


GAMES: dict[str, type[Game]] = {"Ultimatum-v0": Ultimatum, "MatrixGame-v0": Matrix}
for _id in GAMES:
    gym.register(_id, f"{__name__}:OneMove", kwargs={"kind": _id})


def task(
    construct: Callable[..., gym.Env[Any, Any]], env_id: str, kwargs: Mapping[str, Any]
) -> Task:
    game = build(GAMES[env_id], kwargs, "env.")
    return Task(
        lambda: construct(**kwargs),
        shaper_defaults=game.shaper_defaults(),
        settings=settings_of(game),
    )

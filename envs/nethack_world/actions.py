"""ONI's 28 actions for NetHack, and the answers that are given for the agent."""

import re
from typing import Any

from nle.env.tasks import TASK_ACTIONS
from nle.nethack import Command

ACTIONS = (*TASK_ACTIONS, Command.CAST, Command.QUAFF, Command.PRAY, Command.PICKUP, Command.PAY)
DESCENT = b"You descend the stairs"

_SPACE, _ESCAPE, _YES, _FIRST = b" \x1bya"  # the step to the north-west is "y"
_FOR_THE_AGENT = re.compile(rb"\b(?:eat|attack|direction|pray|[Dd]rink)\b")
_OFFER = re.compile(rb"What do you want to (?:eat|drink)\? \[(.)")
_SKILL = b"You feel more confident in your"
_MOST_KEYS = 1000  # that one step may press


class Keyboard:
    """Presses the keys for one action in an NLE game, until the agent has a choice again."""

    def __init__(self, game: Any) -> None:
        self._game = game
        self._said: list[bytes] = []  # the messages of the present step

    def play(self, action: int) -> bool:
        """Return whether the game is over."""
        key, self._said = ACTIONS[action], []
        if self._internal[1] and (offer := _OFFER.match(self._message.tobytes())):
            key = offer[1][0] if key == _YES else _ESCAPE
        over = self._press(key)
        if key == Command.CAST and self._in_menu and not over:
            over = self._press(_FIRST)
        over = over or self._skip_prompts()
        if not (over or self._internal[1]) and any(_SKILL in text for text in self._said):
            shown = self._message.copy()
            over = self._press(Command.ENHANCE) or self._press(_FIRST) or self._skip_prompts()
            self._message[:] = shown
        descents = [text for text in self._said if DESCENT in text]
        if descents and not (over or self._internal[1]):
            self._message[:] = memoryview(descents[0])
        return over

    @property
    def _message(self) -> Any:
        return self._game.last_observation[self._game._message_index]  # NLE refills these arrays

    @property
    def _internal(self) -> Any:
        """Entries 1 to 3: whether the game waits for a letter, for a line, and for a space."""
        return self._game.last_observation[self._game._internal_index]

    @property
    def _in_menu(self) -> bool:
        return bool(self._internal[3]) and not self._message[0]

    def _press(self, key: int) -> bool:
        _, over = self._game.nethack.step(key)
        self._said.append(self._message.tobytes())
        return bool(over)

    def _skip_prompts(self) -> bool:
        for _ in range(_MOST_KEYS):
            _, letter, line, space = self._internal[:4].tolist()
            if not (space or line or (letter and not _FOR_THE_AGENT.search(self._said[-1]))):
                break
            if self._press(_SPACE if space else _ESCAPE):
                return True
        return False

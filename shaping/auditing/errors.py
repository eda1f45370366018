"""Why a task cannot be solved exactly."""

MEMORY = "the shaped reward has a memory, or reads what the state does not hold"
WRAPPED = "a wrapper changes the actions or the steps that the table is for"
UNTRUE = "the task does not always do the same in the same state"
CHANCE = "the reward or a wrapper draws random numbers"
AT_LIMIT = "the reward pays otherwise at the time limit"


class Inexact(Exception):
    """Its message completes the sentence "Nothing is proved, because"."""


class Incomplete(Inexact):
    """The table's states do not hold all that matters. A walk may find states that do."""

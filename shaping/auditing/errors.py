"""Why a task cannot be solved exactly."""

MEMORY = "the shaped reward has a memory, or depends on something outside the task's state"
WRAPPED = "a wrapper changes the actions or the steps that the task's transition table describes"
INCONSISTENT = "the task does not always behave the same way in the same state"
RANDOM = "the reward or a wrapper draws random numbers"
AT_LIMIT = "the reward of a step changes when the time limit falls on that step"


class Inexact(Exception):
    """Its message completes the sentence "Nothing is proved, because"."""


class Incomplete(Inexact):
    """The table's states leave out something that matters. Enumerating the states may find it."""

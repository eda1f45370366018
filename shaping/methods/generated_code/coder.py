"""Asking a chat model for code, and finding that code in its reply."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from shaping.judges.chat import LONG_REPLY, Chat, Failure, Message, Reply
from shaping.methods.generated_code.program import BUILTINS, MAX_SUBTASKS

TEMPERATURE = 0.7
LINE_CHARACTERS = (400, 160)  # the lengths to which report lines are cut, for a short context

BRIEF = """\
You help to train a reinforcement-learning agent, whose task pays too seldom to learn from.

The task: {goal}

`state` holds the task's variables. {notes}
One such state: {example}
The action space: {actions}

{job}

Reply with one Python code block. The code may use `math`, the basics of NumPy as `np`, functions \
of its own, and these built-ins: {builtins}. It may not import anything else, use `while`, `try` \
or classes, or keep anything between calls. It must give finite numbers for every state."""

JOBS = {
    "progress": f"""\
Write `def progress(state)`. Split the task into at most {MAX_SUBTASKS} subtasks, in the order in \
which they must be done, and measure each by one number. Return two lists of that same length for \
every state: the numbers, and for each True if a higher one means progress, or False if a lower \
one does. Their scales do not matter. The agent will be paid for reaching values that it has \
seldom reached.""",
    "reward": """\
Write `def reward(state, action)`, where `state` follows the action. Return a number, which the \
agent is paid for that step, and a dict of the named parts that it is the sum of. Successful \
episodes must earn more a step than failed ones. If success ends the episode, take care that \
lingering near the goal does not pay more than reaching it.""",
}

REVISION = """\
{reports}

Write the function again, improved. If the agent did not learn the task, take another approach. \
Change or drop a part that hardly moved, since the agent could not learn from it, and scale down \
one that outweighs the rest. The same rules hold."""

_BLOCK = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)


def brief(function: str, goal: str, notes: str, example: str, actions: str) -> Message:
    facts = {"goal": goal, "notes": notes, "example": example, "actions": actions}
    text = BRIEF.format(**facts, job=JOBS[function], builtins=", ".join(BUILTINS))
    return {"role": "user", "content": text}


def revision(code: str, reports: str) -> list[Message]:
    """Return one round of the conversation: the model's code, and the feedback on it."""
    return [
        {"role": "assistant", "content": f"```python\n{code}```"},
        {"role": "user", "content": REVISION.format(reports=reports)},
    ]


def write(chat: Chat, conversation: Sequence[Message]) -> Reply:
    """Ask with as much of the conversation as the model can read, and always the whole task."""
    for messages in _shortened(conversation):
        try:
            return chat.complete(messages, LONG_REPLY, TEMPERATURE)
        except Failure as failure:
            chat.usage.add_failure(failure)
            error = chat.unusable(failure)
            if failure.cause != "context too short":
                break
    raise error


def _shortened(conversation: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """The task comes last, since a server that silently drops text drops the oldest."""
    if not conversation[1:]:
        yield conversation
        return
    task, code, reports = (conversation[i]["content"] for i in (0, -2, -1))
    yield [*conversation[:-1], {"role": "user", "content": f"{reports}\n\n{task}"}]
    *lines, request = reports.splitlines()
    cut = ([s if len(s) <= most else f"{s[:most]}..." for s in lines] for most in LINE_CHARACTERS)
    for kept in dict.fromkeys(map("\n".join, [lines, *cut])):
        yield [{"role": "user", "content": f"You wrote:\n{code}\n\n{kept}\n{request}\n\n{task}"}]


def code_in(reply: str, function: str) -> str:
    """Return the last code block that defines ``function``, or else the whole reply."""
    reply = reply.rpartition("</think>")[2].replace("\r\n", "\n")
    blocks = [block for block in _BLOCK.findall(reply) if f"def {function}(" in block]
    return textwrap.dedent(blocks[-1] if blocks else reply).strip("\n") + "\n"

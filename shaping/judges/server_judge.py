"""A judge behind an OpenAI-compatible server."""

import json
import threading
import time
import warnings
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

from shaping.judges.chat import LONG_REPLY, Chat, Failure, Reply, Usage
from shaping.judges.goals import read_goal
from shaping.judges.judge import Judge
from shaping.judges.questions import PREFERENCE, RATING, Question
from shaping.judges.server import Server
from shaping.utils.errors import JudgeError

BARE_REPLY = 8  # tokens
ALTERNATIVES = 10
MAX_UNANSWERED = 32  # new captions in a row without a verdict, which count as an outage
_PROBE = "Open the door.", ["You open the door.", "You wait."]  # two texts, for PREFERENCE


class ServerJudge(Judge):
    """Asks ``question`` of each caption. A caption that gets no verdict scores None.

    When a whole batch fails, it waits until the server answers a simple probe again. That tells
    an outage, which stops the run if it lasts, from captions that the model cannot judge.
    """

    def __init__(self, server: Server, question: Question, usage: Usage) -> None:
        # The first probe is counted apart, so that a run at max_requests can still be resumed.
        self._chat, self._question, self._usage = Chat(server, Usage()), question, usage
        self._fields = {"logprobs": True, "top_logprobs": ALTERNATIVES}
        self._closed, self._warned = threading.Event(), set[str]()
        try:
            served = self._first_probe().model
        except Failure as failure:
            self._chat.close()
            raise self._chat.unusable(failure) from None
        usage.add(self._chat.usage.snapshot())
        self._chat.usage = usage
        self._failed, self._unanswered_at = set[str](), list[float]()
        asked = [server.max_tokens, server.temperature, server.body]
        wording = f"{question.wording(server.reasoning)}\n{json.dumps(asked, sort_keys=True)}"
        self.identity = f"{server.model}, served as {served}", wording
        self.batch_size = 2 * server.concurrency
        self.timeout = server.outage + 5 * (server.retries + 1) * (server.timeout + 60)
        self._pool = ThreadPool(server.concurrency)  # of daemons, which never hold up an exit

    def __call__(self, goal: str, captions: Sequence[str]) -> Sequence[float | None]:
        scores = self._pool.map(lambda caption: self._score(goal, caption), captions, chunksize=1)
        if any(score is not None for score in scores):
            self._unanswered_at.clear()
        elif not (self._closed.is_set() or self._chat.exhausted):
            self._unanswered_at += [time.monotonic()] * len(set(captions) - self._failed)
            self._await_recovery()
            self._require_verdicts()
        self._failed |= {c for c, score in zip(captions, scores, strict=True) if score is None}
        return scores

    def check(self, goal: str) -> None:
        if self._question.rule_for(goal) and not read_goal(goal, lambda _: True).actions:
            warnings.warn(
                f"The goal {goal!r} has only prohibitions, so the model must guess what progress "
                "is. Add what the agent should do."
            )

    def close(self) -> None:
        self._closed.set()
        self._pool.close()
        self._chat.close()

    def _score(self, goal: str, caption: str) -> float | None:
        question = self._question.for_goal(goal)
        if self._closed.is_set():
            return None
        try:
            texts = json.loads(caption) if self._question is PREFERENCE else [caption]
            reply, verdict = self._ask(goal, texts)
        except Failure as failure:
            if failure.cause == "context too short":  # asking again would not help
                raise self._chat.unusable(failure) from None
            self._report(failure)
            return None
        score = question.expected_score(reply, verdict, self._chat.server.reasoning)
        self._usage.add({"without_probabilities": score is None})
        if question is RATING and verdict == "0" and question.rule_for(goal):
            return 0.0  # or the other digits' probabilities would reward what is forbidden
        return question.answers[verdict] if score is None else score

    def _ask(
        self, goal: str, texts: Sequence[str], retries: int | None = None
    ) -> tuple[Reply, str]:
        question, reasoning = self._question.for_goal(goal), self._chat.server.reasoning
        messages = question.messages(goal, texts, reasoning)
        length = LONG_REPLY if reasoning else BARE_REPLY
        temperature = None if reasoning else 0.0  # greedy reasoning can loop
        reply = self._chat.complete(messages, length, temperature, retries, **self._fields)
        if not (verdict := question.verdict(reply, texts, reasoning)):
            raise Failure("no verdict", reply.text[-200:] or "an empty reply")
        return reply, verdict

    def _first_probe(self) -> Reply:
        """Send the first probe, and retry without log-probabilities if the server refuses it."""
        retries = min(1, self._chat.server.retries)
        try:
            return self._ask(*_PROBE, retries)[0]
        except Failure as failure:
            if failure.cause not in ("status 400", "status 403", "status 422"):
                raise
        self._fields = {}
        return self._ask(*_PROBE, retries)[0]

    def _await_recovery(self) -> None:
        outage, pause = self._chat.server.outage, 0.25
        deadline = time.monotonic() + outage
        while not (self._closed.is_set() or self._chat.exhausted):
            try:
                self._ask(*_PROBE, retries=0)
                return
            except Failure as failure:
                self._report(failure)
                if time.monotonic() >= deadline:
                    error = self._chat.unusable(failure)
                    raise JudgeError(f"It gave no verdict for {outage:g} s. {error}") from None
            self._closed.wait(min(pause := 2 * pause, 30, deadline - time.monotonic()))

    def _require_verdicts(self) -> None:
        server, since = self._chat.server, self._unanswered_at
        if len(since) >= MAX_UNANSWERED and time.monotonic() - since[0] >= server.outage:
            raise JudgeError(
                f"The server at {server.url} gave no verdict on {len(since)} new captions in a "
                "row, though it answers a simple question. Try server.reasoning=true, or another "
                "model."
            )

    def _report(self, failure: Failure) -> None:
        """Count a failure, and warn of the first of its kind."""
        server = self._chat.server
        message = f"The server at {server.url} failed: {failure}. Such failures are counted."
        if failure.cause == "cap":
            message = (
                f"All {server.max_requests} of server.max_requests are spent, so nothing new "
                "will be judged."
            )
        with self._usage.lock:
            if self._closed.is_set():
                return
            self._usage.add_failure(failure)
            if failure.cause not in self._warned:
                self._warned.add(failure.cause)
                warnings.warn(message)

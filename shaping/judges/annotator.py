"""The queue of captions that wait for a judge, and the thread that has them judged."""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping

from shaping.judges.cache import LabelCache
from shaping.judges.judge import Judge, ask
from shaping.judges.reports import shares_words
from shaping.utils.errors import JudgeError

POLL_SECONDS = 0.1
URGENCY = 30  # of a caption that has a word of the goal
BATCH_CHARACTERS = 2000  # a longer batch gets proportionally more time


def default_load() -> float:
    """On two cores, often one core's two threads, a busy judge nearly halves training speed."""
    return 0.25 if (os.cpu_count() or 1) <= 2 else 1.0


class Annotator:
    """Has each caption judged once, the most frequent first. Those that cost nothing do not wait.

    A sighting counts many times if it has a word of the goal. The events that matter most in a
    sparse task are rare, and would otherwise wait until the agent has ceased to cause them.
    After a caption's ``n``-th failure, it skips ``2^(n-1) - 1`` submissions.

    Args:
        queue_size: The most captions that may wait. The rarest are dropped until seen again.
        synchronous: Judge every caption inside ``submit``, so that timing changes nothing.
        load: Otherwise, the share of one core that the judge may use.
    """

    def __init__(
        self,
        judge: Judge,
        goal: str,
        cache: LabelCache | None,
        queue_size: int,
        synchronous: bool,
        load: float = 1.0,
    ) -> None:
        self._judge, self._goal, self._cache = judge, goal, cache
        self._queue_size, self._synchronous, self._load = queue_size, synchronous, load
        self._changed = threading.Condition()  # guards all that follows
        self._waiting: Counter[str] = Counter()
        self._judging: list[str] = []
        self._waited, self._checked = 0.0, time.monotonic()
        self._finished: dict[str, float] = {}
        self._failures: Counter[str] = Counter()
        self._backoff: Counter[str] = Counter()
        self._failure: Exception | None = None
        self._closed = self._awaited = False
        threading.Thread(target=self._work, name="judge", daemon=True).start()

    @property
    def backlog(self) -> int:
        with self._changed:
            return len(self._waiting) + len(self._judging)

    def recall(self, captions: Collection[str]) -> None:
        """Finish those captions that are cached, or whose score follows from earlier answers."""
        scores = self._cache.get(captions) if self._cache and captions else {}
        recalled = self._judge.recall(self._goal, [c for c in captions if c not in scores])
        if self._cache and recalled:
            self._cache.put(recalled)
        with self._changed:
            self._finished |= scores | recalled
            for caption in scores | recalled:
                self._waiting.pop(caption, None)

    def submit(self, counts: Mapping[str, int], wait: bool = False) -> None:
        """Queue unlabelled captions, with how often each was just seen."""
        wait |= self._synchronous
        self.recall(counts)
        with self._changed:
            for caption, times in counts.items():
                if caption in self._finished:
                    continue
                if self._backoff[caption]:
                    self._backoff[caption] -= 1
                elif caption not in self._judging:
                    self._waiting[caption] += times * URGENCY ** shares_words(caption, self._goal)
            if len(self._waiting) > self._queue_size and not wait:
                self._waiting = Counter(dict(self._waiting.most_common(self._queue_size)))
            self._changed.notify_all()
        if wait:
            self.wait()

    def wait(self, seconds: float = math.inf) -> float:
        """Let the judge empty the queue without resting. Return what is left of ``seconds``."""
        deadline = time.monotonic() + seconds
        with self._changed:
            self._awaited = True
            while self.backlog and time.monotonic() < deadline:
                self._changed.wait(POLL_SECONDS)
                self._raise_any_failure()
            self._awaited = False
        return max(deadline - time.monotonic(), 0)

    def collect(self) -> dict[str, float]:
        """Return the scores that are new since the last call, or raise if the judge has failed."""
        with self._changed:
            self._raise_any_failure()
            finished, self._finished = self._finished, {}
        return finished

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._judge.close()

    def _raise_any_failure(self) -> None:
        now = time.monotonic()
        # A long gap between two checks may be a suspended process, and not a slow judge.
        self._waited += min(now - self._checked, 10.0)
        self._checked = now
        timeout = self._judge.timeout * max(1, sum(map(len, self._judging)) / BATCH_CHARACTERS)
        if self._judging and self._waited > timeout:
            self._failure = self._failure or JudgeError(f"No answer in {timeout:.0f} s.")
        if self._failure:
            raise JudgeError(f"The judge stopped. {self._failure}") from self._failure

    def _work(self) -> None:
        while not self._failure:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
            before = self._judge.cpu_seconds
            self._judge_next_batch()
            self._rest((self._judge.cpu_seconds - before) * (1 / self._load - 1))

    def _rest(self, seconds: float) -> None:
        # In short sleeps, so that time spent suspended does not count as rest.
        while seconds > 0 and not (self._closed or self._awaited):
            time.sleep(POLL_SECONDS)
            seconds -= POLL_SECONDS

    def _judge_next_batch(self) -> None:
        with self._changed:
            first = self._waiting.most_common(self._judge.batch_size)
            self._judging = batch = [caption for caption, _ in first]
            self._waited, self._checked = 0.0, time.monotonic()
            for caption in batch:
                del self._waiting[caption]
        scores, failure = {}, None
        try:
            scores = ask(self._judge, self._goal, batch, self._cache)
        except Exception as error:  # `collect` raises it, in the thread that can act on it
            failure = error
        with self._changed:
            self._finished |= scores
            for caption in set(batch) - set(scores):
                self._backoff[caption] = 2 ** self._failures[caption] - 1
                self._failures[caption] += 1
            self._judging, self._failure = [], self._failure or failure
            self._changed.notify_all()

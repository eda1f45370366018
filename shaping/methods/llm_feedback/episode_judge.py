"""A language model as the reward of a whole episode."""

import itertools
from collections import deque
from collections.abc import Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from shaping.core.contract import Metrics, Service, State, Streams, Transition, static
from shaping.core.features import Feature, Served
from shaping.judges import captions
from shaping.judges.cache import LabelCache
from shaping.judges.caption_files import Examples
from shaping.judges.judge import Judge, ask_all
from shaping.judges.label_store import Labels, LabelStore
from shaping.judges.other_models import DEFAULT_VERDICT_MODEL, Verdicts
from shaping.judges.questions import CONDUCT, Question, quoted
from shaping.methods.llm_feedback.judged import Judged, JudgeSetting
from shaping.utils.errors import JudgeError
from shaping.utils.pytree import Tree
from shaping.utils.settings import Finite

MAX_REPEATS = 3  # a longer run of one caption is written with its count
MAX_UNJUDGED = 10  # of the last 100 episodes
_STARTING = -1.0  # the verdict's placeholder at an episode's first observation


class EpisodeJudge(Judged, stored_as="EpisodeJudge"):
    r"""A terminal reward from a verdict (Kwon, Xie, Bullard and Sadigh, 2023).

    .. math:: b = w \, [\text{the episode ends}] \, [\text{its account is approved}]

    The account is all the episode's captions, in order. Training waits for each new account's
    verdict, which is the record. An episode without a verdict gets no reward, and many such
    episodes stop the run.

    Attributes:
        goal: A description of the wanted behaviour.
        examples: Accounts, each labelled as wanted or not: a CSV file, or a dict by account.
        weight: ``w``.
    """

    name: ClassVar[str] = "episode_judge"
    question: ClassVar[Question] = CONDUCT
    embedded: ClassVar[Any] = Verdicts

    judge: JudgeSetting = static(DEFAULT_VERDICT_MODEL)
    examples: Examples = static((), from_task=True)
    weight: Finite = 1.0

    @property
    def brief(self) -> str:
        shown = (("Wanted" if label > 0 else "Not wanted", text) for text, label in self.examples)
        return self.goal + "".join(f"\n{verdict}: {quoted(text)}" for verdict, text in shown)

    @property
    def rules_version(self) -> int:
        return 1  # its judge does not parse the goal

    def account(self, texts: Iterable[str]) -> str:
        """Join an episode's captions."""
        counted, parts = self.server or isinstance(self.judge, str), list[str]()
        for text, run in itertools.groupby(texts):
            times = len(list(run))
            shortened = counted and times > MAX_REPEATS
            parts += [f"{text} ({times} times)"] if shortened else [text] * times
        return " ".join(parts) or "Nothing was reported."

    def features(self) -> Tree:
        return {
            "caption": Feature(self.caption, captions.encode, at_reset=""),
            "verdict": Served(_undecided, np.float32, of_transition=True, at_reset=_STARTING),
        }

    def start_service(self, seed: int) -> Service:
        return _EpisodeJudgeService(self)

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        return state, transition.next_features["verdict"]

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * jnp.asarray(record)


def _undecided(_: Any) -> float:
    return 0.0


class _EpisodeJudgeService(LabelStore):
    """Collects each environment's captions, and has them judged when its episode ends."""

    def __init__(self, method: EpisodeJudge) -> None:
        labels = Labels(method.helpful_above, dict(method.corrections))
        super().__init__(method.brief, labels, unjudged=0)
        self._method = method
        self._started: tuple[Judge, LabelCache | None] | None = None
        self._captions: dict[int, list[str]] = {}  # each environment's captions so far
        self._missed: deque[bool] = deque(maxlen=100)

    def prepare(self, state: State) -> State:
        self._judge()
        return state

    def annotate(self, steps: Transition) -> Tree:
        ended = self._follow(steps)
        if new := list(filter(self._lacks_label, dict.fromkeys(ended.values()))):
            judge, cache = self._judge()
            self.labels.add(ask_all(judge, self.goal, new, cache))
        verdicts = np.zeros(np.shape(steps.valid), np.float32)
        for place, account in ended.items():
            verdicts[place] = approved = self.labels.is_helpful(account)
            self.add_rewards({account: float(self._method.weight) * approved})
            self._missed.append(self._lacks_label(account))
            self.extra["unjudged"] += self._missed[-1]
        if ended and self._missed[-1] and sum(self._missed) > MAX_UNJUDGED:
            raise JudgeError(
                f"{sum(self._missed)} of the last {len(self._missed)} episodes got no verdict, and "
                "would be learned as unwanted. Raise server.max_requests if they are spent, or "
                "else check the server."
            )
        return steps.next_features | {"verdict": verdicts}

    def exchange(
        self, state: State, rollout: Transition, streams: Streams
    ) -> tuple[State, Metrics]:
        return state, self.metrics()  # `annotate` has added up the rewards

    def episodes(self) -> Any:
        return self._captions

    def resume_episodes(self, episodes: Any) -> None:
        self._captions = episodes

    def close(self) -> None:
        if self._started:
            self._started[0].close()

    def _totals(self) -> dict[str, Any]:
        return super()._totals() | {"unjudged_episodes": self.extra["unjudged"]}

    def _lacks_label(self, account: str) -> bool:
        return account not in self.labels.scores and account not in self.labels.corrections

    def _judge(self) -> tuple[Judge, LabelCache | None]:
        self._started = self._started or self._method.start_cached_judge(self.usage)
        return self._started

    def _follow(self, steps: Transition) -> dict[tuple[int, ...], str]:
        """Add ``[B]`` or ``[T, B]`` steps to the accounts. Return the finished ones, by index."""
        before, after = steps.features["caption"], steps.next_features["caption"]
        starts, done, ended = steps.features["verdict"] == _STARTING, steps.done, {}
        for place in map(tuple, np.argwhere(steps.valid & (starts | after.present | done))):
            env = place[-1]
            if starts[place]:
                self._captions[env] = [captions.decode(before.text[place])]
            self._captions[env].append(captions.decode(after.text[place]))
            if done[place]:
                ended[place] = self._method.account(filter(None, self._captions[env]))
        return ended

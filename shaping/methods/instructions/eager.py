"""EAGER: a reward for each question about the instruction that the episode so far can answer."""

import warnings
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from pydantic import Field

from shaping.core.contract import Checklist, Metrics, Spec, State, Transition, static
from shaping.core.discounting import agreed_gamma
from shaping.core.features import NO_OUTCOME, Feature, Source, number
from shaping.core.traits import Traits
from shaping.core.upgrades import Addition
from shaping.core.words import PADDING, Vocabulary, text_of
from shaping.methods.instructions import answering
from shaping.methods.instructions.answering import Answerer, Questions
from shaping.methods.instructions.fitting import Facts
from shaping.methods.instructions.instructed import Pretrained
from shaping.methods.instructions.trajectories import blank_memory
from shaping.storage.demonstrations import Demonstrations
from shaping.utils.batching import select
from shaping.utils.errors import ShapingError
from shaping.utils.pytree import Array, Tree
from shaping.utils.settings import Finite, SweepRange

UNASKED = "a after an and go in next of on open pick put the then to up you your"
PROTECTED = 0.9  # the share of the demonstrations whose return no failure can reach
SURE = 0.95  # the probability, among the words, at which an answer counts
_UNKNOWN = -1.0


class Rule(Addition):
    """Whether the rule is ours. What format 1 stored goes on with the paper's."""

    is_ours: Array


class EagerState(struct.PyTreeNode):
    """``endings`` says whether any episode has ended, and whether one reported its ``success``."""

    rule: Rule
    endings: Array | None


class QuestionState(Checklist):
    """``B`` episodes' questions.

    Attributes:
        open: Which are still to be answered.
        debt: The bonuses so far, each divided by ``gamma`` once for every step since.
    """

    questions: Questions
    open: Array
    memory: Array
    debt: Array
    vocabulary: Vocabulary = static()

    def items(self, row: int) -> list[tuple[str, bool]]:
        def spell(words: list[int], answer: int) -> str:
            whole, place = [answer if w == mask else w for w in words], words.index(mask)
            spelled = self.vocabulary.decode(whole)
            return " ".join(f"[{w}]" if i == place else w for i, w in enumerate(spelled))

        mask, rows = self.vocabulary.size, [x[row].tolist() for x in (*self.questions, self.open)]
        return [(spell(w, a), not o) for w, a, o in zip(*rows, strict=True) if a != PADDING]


def bound(gamma: float, lengths: Any, returns: Any) -> float:
    r""":math:`\gamma^N r_N`, of a success that is slower than most of the demonstrations."""
    return float(np.quantile(gamma ** np.array(lengths) * returns, 1 - PROTECTED))


class EAGER(Pretrained, stored_as="EAGER"):
    r"""Asking and answering questions (Carta, Oudeyer, Sigaud and Lamprier, 2022).

    .. math:: F_t = \lambda b_t - [\text{success}] \, \lambda \sum_{u \le t} \gamma^{u - t} b_u

    ``b`` is the model's confidence in each right answer that it gives for the first time. The
    second term is the neutralisation: a success's discounted return is the unshaped one.

    By default the model may not decline to answer, but must be sure, and nothing is neutralised.

    Attributes:
        weight: ``λ`` times the number of questions, and so the most that a failure can earn. By
            default it is the ``bound``.
        as_published: Whether it may decline, and a success is neutralised, as in the paper.
        gamma: The agent's discount. By default the runner's or ``wrap``'s, or else 0.99.
        success: A function from one observation to whether the task is done, or the ``info`` key
            of that. By default a success is a termination with a positive reward.
        unasked: The words that are never masked.
    """

    name = "eager"
    pretraining_settings = ("updates", "unasked")

    weight: Annotated[Finite | None, SweepRange(0.01, 1, log=True)] = None
    as_published: bool = static(False)
    gamma: Annotated[float, Field(gt=0, le=1)] | None = None
    success: Source | None = static(None)
    unasked: tuple[str, ...] = static(tuple(UNASKED.split()))

    def traits(self) -> Traits:
        return super().traits().assuming(self.gamma).reporting(awaiting_outcome=NO_OUTCOME)

    def pretrain(self, demos: Demonstrations, random: np.random.Generator) -> tuple[Tree, Facts]:
        unasked = tuple(word.lower() for word in self.unasked)
        params, facts = answering.pretrain(demos, random, unasked, self.updates)
        lengths, returns = (x[demos.succeeded].tolist() for x in (demos.lengths, demos.returns))
        return params, facts | {"lengths": lengths, "returns": returns}

    def bind(self, spec: Spec) -> Self:
        method, gamma = super().bind(spec), agreed_gamma(self.name, self.gamma, spec.gamma)
        most = bound(gamma, method.frozen.facts["lengths"], method.frozen.facts["returns"])
        scale = spec.task_weight if spec.task_weight > 0 else 1  # else success earns nothing
        most, default = scale * most, min(scale, 1) * most
        if most <= 0 and (self.weight is None or not self.success):
            raise ShapingError(
                "The demonstrations have no positive return, from which eager would derive its "
                "weight and tell a success. Set weight to the most that a failed episode may earn, "
                "and success to an info key or a function of the observation."
            )
        if self.weight is not None and self.weight > most > 0:
            warnings.warn(
                f"With eager's weight above {most:.3g}, failing can earn more than succeeding. "
                "Lower it, or raise task_weight."
            )
        return method.replace(gamma=gamma, weight=default if self.weight is None else self.weight)

    def features(self) -> Tree:
        read = {"questions": self._text_feature(self._ask), "seen": self._obs_feature()}
        if self.success:
            read["success"] = Feature(self.success, number, at_reset=_UNKNOWN, optional=True)
        return read

    def init(self, key: jax.Array, spec: Spec) -> State:
        blank = jax.tree.map(lambda x: jnp.repeat(x[None], spec.num_envs, 0), self._ask(""))
        rule, endings = Rule(jnp.array(not self.as_published)), jnp.zeros(2, bool)
        return State(EagerState(rule, endings if self.success else None), self._start(blank))

    def reset(self, state: State, mask: jax.Array, obs: Tree, features: Tree) -> State:
        fresh = self._start(features["questions"])
        return state.replace(episodic=select(mask, fresh, state.episodic))

    def remember(self, state: State, transition: Transition) -> tuple[State, Tree]:
        episode: QuestionState = state.episodic
        memory, probabilities = self.answer(episode, transition)
        is_ours = state.shared.rule.is_ours & (not self.as_published)
        probabilities = jnp.where(is_ours, _if_sure(probabilities), probabilities)
        answered = episode.open & (probabilities.argmax(axis=-1) == episode.questions.answers)
        count = jnp.maximum((episode.questions.answers != PADDING).sum(axis=-1), 1)
        bonus = (probabilities.max(axis=-1) * answered).sum(axis=-1) / count
        debt = episode.debt / self.gamma + bonus
        succeeded = transition.next_features.get("success", transition.reward) > 0
        succeeded &= transition.done if self.success else transition.terminated
        after = episode.replace(open=episode.open & ~answered, memory=memory, debt=debt)
        shared = state.shared.replace(endings=self._track_endings(state.shared.endings, transition))
        state = State(shared, select(transition.valid, after, episode))
        return state, bonus - jnp.where(succeeded & ~is_ours, debt, 0.0)

    def score(self, state: State, transition: Transition, record: Tree) -> jax.Array:
        return self.weight * record

    def diagnostics(self, state: State) -> Metrics:
        if not self.success:
            return {"weight": self.weight}
        ended, known = state.shared.endings
        return {"weight": self.weight, "awaiting_outcome": ended & ~known}

    def answer(self, episode: QuestionState, transition: Transition) -> tuple[jax.Array, jax.Array]:
        """Return the model's next memory, and its probabilities ``[B, K, words]``."""
        words = episode.questions.words
        memory, logits = self._step_model(Answerer, episode.memory, transition, words)
        return memory, jax.nn.softmax(logits)

    def _track_endings(self, endings: Tree, step: Transition) -> Tree:
        if not self.success:
            return endings
        ended, known = step.done & step.valid, step.next_features["success"] != _UNKNOWN
        return endings | jnp.stack([ended.any(), (ended & known).any()])

    def _ask(self, text: Any) -> Questions:
        facts = self.frozen.facts
        unasked = tuple(facts["unasked"])
        return answering.ask(self.frozen.vocabulary, unasked, facts["questions"], text_of(text))

    def _start(self, questions: Questions) -> QuestionState:
        exists, size = questions.answers != PADDING, len(questions.answers)
        memory, debt = blank_memory(size), jnp.zeros(size)
        return QuestionState(questions, exists, memory, debt, self.frozen.vocabulary)


def _if_sure(probabilities: jax.Array) -> jax.Array:
    """Share out the probability of declining, and keep only a word that then stands out.

    The model has learned from whole episodes, and so declines until the task is all but done.
    """
    words = probabilities.at[..., answering.NO_ANSWER].set(0) + 1e-30
    words /= words.sum(axis=-1, keepdims=True)
    return jnp.where(words > SURE, words, 0)

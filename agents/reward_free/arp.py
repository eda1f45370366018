"""ARP (Kim et al., 2023): imitation that is guided by the return of an image-text similarity."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from gymnasium import spaces

from agents.jax_common.env_pool import EnvFactory
from agents.reward_free.learner import Count, Learner, OfflineSettings
from shaping.core.contract import Metrics
from shaping.core.words import mission
from shaping.methods.instructions import image_text
from shaping.methods.instructions.similarity import IDM_WEIGHT, unit, vip_loss
from shaping.nn.networks import MLP, InverseModel
from shaping.nn.optimize import minimize
from shaping.storage.demonstrations import choices
from shaping.storage.steps import Steps
from shaping.utils.pytree import Tree
from shaping.utils.settings import Mark, Natural
from shaping.utils.spaces import Encoding

CONTEXT = 4  # steps that the policy reads
SCALE = 100.0  # of the cosine, as in CLIP
FIRST_RETURN = 90  # the percentile of the demonstrations' returns that an episode aims for


@dataclasses.dataclass(frozen=True, kw_only=True)
class ARPSettings(OfflineSettings):
    """The settings of ``agent=arp``.

    Attributes:
        encoder: The name or the folder of a CLIP or SigLIP model.
        goal: One instruction for every episode, in place of the observation's mission.
        fine_tuning: The gradient steps that adapt the reward to the demonstrations.
        returns: Whether the policy reads its return. Without it, this is behaviour cloning.
    """

    name: ClassVar[str] = "arp"

    updates: Count = 64
    encoder: str = image_text.DEFAULT_MODEL
    goal: Annotated[str | None, Mark.PROSE] = None
    fine_tuning: Natural = 0
    returns: bool = True


class Similarity(nn.Module):
    """The scaled cosine of two embeddings, after adapters that at first change nothing."""

    actions: spaces.Space[Any]

    def setup(self) -> None:
        self.image, self.text, self.inverse = (
            Adapter(),
            Adapter(),
            InverseModel(self.actions, (128,)),
        )

    def score(self, obs: Tree) -> jax.Array:
        return SCALE * (self.image(obs["image"]) * self.text(obs["text"])).sum(axis=-1)

    def __call__(self, steps: Steps, first: Tree, last: Tree) -> jax.Array:
        """Return the loss of fine-tuning, given the observations at each episode's two ends."""
        start, now, after = map(self.score, (first, steps.obs, steps.next_obs))
        is_at_the_goal = (steps.obs["image"] == last["image"]).all(axis=-1)
        vip = vip_loss(start, now, after, is_at_the_goal - 1.0, steps.valid)
        text = self.text(steps.obs["text"])
        here, there = (jnp.c_[self.image(x["image"]), text] for x in (steps.obs, steps.next_obs))
        return vip + IDM_WEIGHT * self.inverse(here, there, steps.action).mean()


class Adapter(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = nn.relu(nn.Dense(64)(x))
        return unit(x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros)(hidden))


class Context(NamedTuple):
    """The last steps ``[..., CONTEXT]``. An episode's first is repeated to fill them.

    Attributes:
        action: The action that led to each image, or -1 for the first.
    """

    image: jax.Array
    to_go: jax.Array
    action: jax.Array


class ReturnConditioned(nn.Module):
    """Maps ``N`` contexts and instructions to the logits of the next actions."""

    hidden: tuple[int, ...]
    actions: int

    @nn.compact
    def __call__(self, context: Context, text: jax.Array) -> jax.Array:
        returns = jnp.c_[context.to_go[:, -1], -jnp.diff(context.to_go)]
        actions = jax.nn.one_hot(context.action, self.actions)
        parts = nn.Dense(16)(context.image), nn.Dense(16)(text), returns, actions
        x = jnp.concatenate([part.reshape(len(text), -1) for part in parts], axis=1)
        return MLP(self.hidden, name="MLP_0")(x, self.actions)


class Reward(NamedTuple):
    """A step earns ``(score - least) / spread``, for the image that it leads to."""

    params: Tree
    least: jax.Array
    spread: jax.Array
    first_return: jax.Array


class ARPState(NamedTuple):
    params: Tree
    optimizer: Tree
    reward: Reward


def returns_to_go(rewards: jax.Array, later: jax.Array) -> jax.Array:
    """Sum each step's reward and the ``later`` ones of its episode."""

    def add(onward: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return (step[0] + onward * (step[1] > 0),) * 2

    return jax.lax.scan(add, jnp.zeros(()), (rewards, later), reverse=True)[1]


class ARP(Learner[ARPSettings]):
    """Clones the expert's actions, given the return that is still to come."""

    def __init__(self, settings: ARPSettings, factory: EnvFactory) -> None:
        super().__init__(settings, factory)
        self._policy = ReturnConditioned(settings.hidden, choices(self.action_space))
        self._similarity = Similarity(self.action_space)
        self._size = len(image_text.embed_text(settings.encoder, "nothing"))
        vector = spaces.Box(-1, 1, (self._size,))
        self.encoding = Encoding(spaces.Dict(image=vector, text=vector), self._embedded)

    def init(self, key: jax.Array) -> ARPState:
        blank = Steps.blank(self.encoding.space, self.action_space, 1)
        reward = Reward(
            self._similarity.init(key, blank, blank.obs, blank.obs), *jnp.array([0.0, 1.0, 0.0])
        )
        context = jax.tree.map(lambda x: x[None], self._blank_context(reward))
        params = self._policy.init(key, context, blank.obs["text"])
        return ARPState(params, optax.adam(self.settings.learning_rate).init(params), reward)

    def prepare(self, state: ARPState, steps: Steps, key: jax.Array) -> ARPState:
        starts = _starts(steps)

        def loss(params: Tree, rows: jax.Array) -> Any:
            first, last = steps.at(starts[rows]).obs, steps.at(rows + steps.later[rows]).next_obs
            return self._similarity.apply(params, steps.at(rows), first, last)

        adamw, params = optax.adamw(1e-4, weight_decay=1e-3), state.reward.params
        batches = steps.draw(key, self.settings.fine_tuning, 64)
        (params, _), _ = minimize(loss, adamw, (params, adamw.init(params)), batches)
        scores = self._similarity.bind(params).score(steps.next_obs)
        reward = Reward(params, scores.min(), scores.std() + 1e-6, jnp.zeros(()))
        to_go = returns_to_go(self.reward(reward, steps.next_obs), steps.later)
        firsts = jnp.where(starts == jnp.arange(len(steps)), to_go, jnp.nan)
        first_return = jnp.nanpercentile(firsts, FIRST_RETURN)
        return state._replace(reward=reward._replace(first_return=first_return))

    def reward(self, reward: Reward, obs: Tree) -> jax.Array:
        return (self._similarity.bind(reward.params).score(obs) - reward.least) / reward.spread

    def contexts(self, steps: Steps, to_go: jax.Array, rows: jax.Array) -> Context:
        starts = _starts(steps)[rows, None]
        window = jnp.maximum(rows[:, None] + jnp.arange(1 - CONTEXT, 1), starts)
        action = jnp.where(window > starts, steps.action[window - 1], -1)
        return Context(steps.obs["image"][window], to_go[window], action)

    def learn(
        self, state: ARPState, steps: Steps, batches: jax.Array, key: jax.Array
    ) -> tuple[ARPState, Metrics]:
        to_go = returns_to_go(self.reward(state.reward, steps.next_obs), steps.later)

        def loss(params: Tree, rows: jax.Array) -> jax.Array:
            context, text = self.contexts(steps, to_go, rows), steps.obs["text"][rows]
            logits = self._logits(params, state.reward, context, text)
            return optax.softmax_cross_entropy_with_integer_labels(
                logits, steps.action[rows]
            ).mean()

        adam, carry = optax.adam(self.settings.learning_rate), (state.params, state.optimizer)
        (params, optimizer), losses = minimize(loss, adam, carry, batches)
        return ARPState(params, optimizer, state.reward), {"loss": losses.mean()}

    def blank_memory(self, state: ARPState) -> Tree:
        return {"context": self._blank_context(state.reward), "action": jnp.array(-1)}

    def act(
        self, state: ARPState, memory: Tree, obs: Tree, key: jax.Array
    ) -> tuple[Tree, jax.Array]:
        old, is_first = memory["context"], memory["action"] < 0
        to_go = old.to_go[-1] - ~is_first * self.reward(state.reward, obs)[0]

        def pushed(old: jax.Array, new: jax.Array) -> jax.Array:
            return jnp.where(is_first, new, jnp.concatenate([old[1:], new[None]]))

        context = jax.tree.map(pushed, old, Context(obs["image"][0], to_go, memory["action"]))
        batch = jax.tree.map(lambda x: x[None], context)
        action = self._logits(state.params, state.reward, batch, obs["text"])[0].argmax()
        return {"context": context, "action": action}, action

    def _logits(self, params: Tree, reward: Reward, context: Context, text: jax.Array) -> Any:
        return self._policy.apply(
            params, context._replace(to_go=context.to_go * self.settings.returns), text
        )

    def _blank_context(self, reward: Reward) -> Context:
        to_go = jnp.full(CONTEXT, reward.first_return)
        return Context(jnp.zeros((CONTEXT, self._size)), to_go, jnp.full(CONTEXT, -1))

    def _embedded(self, observations: Sequence[Any]) -> Tree:
        model, goal = self.settings.encoder, self.settings.goal
        images = [image_text.embed_image(model, obs) for obs in observations]
        texts = [image_text.embed_text(model, goal or mission(obs)) for obs in observations]
        return {"image": np.array(images), "text": np.array(texts)}


def _starts(steps: Steps) -> jax.Array:
    """Return, for each row, the first of its episode."""
    return jax.lax.cummax(jnp.arange(len(steps)) * (jnp.roll(steps.later, 1) == 0))
